"""The nodes that a MODEL came through. A MODEL keeps no file names, and no trace of a LoRA that matched nothing."""

from collections.abc import Iterator
from typing import Any

from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer


def upstream() -> Iterator[tuple[str, dict[str, Any]]]:
    """The kind and inputs of each node behind the running node's `model` input, nearest first."""
    if (now := get_executing_context()) is None:
        return
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    graph = next((dict(job[2]) for job in running if job[1] == now.prompt_id), {})
    node = graph.pop(now.node_id, None)
    while node and is_link(link := node["inputs"].get("model")) and (node := graph.pop(link[0], None)):
        yield node["class_type"], node["inputs"]
