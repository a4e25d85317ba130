"""Running a part of the queued graph again and again, from inside one node.

Node expansion and the host's loop nodes keep every pass's outputs in the cache until the queue ends. So the part
goes through the host's own executor here, with no cache: an output is dropped once its last reader has run.
"""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import comfy.model_management
import execution
from comfy_execution.caching import CacheKeySetID, HierarchicalCache
from comfy_execution.graph import DynamicPrompt, ExecutionList
from comfy_execution.graph_utils import ExecutionBlocker, is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ...recap_core.errors import RecapError

READER = "recap loop"  # a node that is not there, for which the executor holds the results


def link_name(link: Any) -> str:
    return f"output {link[1]} of {link[0]}"


def upstream(prompt: Any, values: Collection[Any], ends: Collection[str]) -> list[str]:
    """The nodes that links among `values` depend on, each after those it needs, as far as the kinds in `ends`."""
    found: dict[str, None] = {}

    def visit(value: Any) -> None:
        if is_link(value) and value[0] not in found:
            node = prompt.get_node(value[0])
            for earlier in () if node["class_type"] in ends else node["inputs"].values():
                visit(earlier)
            found[value[0]] = None

    for value in values:
        visit(value)
    return list(found)


def ask_for(prompt: Any, node_id: str, links: Collection[Any]) -> list[str]:
    """For `check_lazy_status`: give a node further inputs, under `link_name`, which the host makes and caches."""
    node, more = prompt.get_node(node_id), {link_name(link): link for link in links}
    prompt.ephemeral_prompt[node_id] = node | {"inputs": node["inputs"] | more}
    return list(more)


class Loop:
    """The nodes among `nodes` that depend on `sources`, and that make the values `wanted`."""

    def __init__(
        self, prompt: Any, nodes: Collection[str], sources: Collection[str], wanted: Mapping[str, Any]
    ) -> None:
        self._prompt, self._wanted, inside = prompt, wanted, set(sources)
        self._body: dict[str, Any] = {}
        for name in nodes:
            node = prompt.get_node(name)
            if name not in inside and any(is_link(value) and value[0] in inside for value in node["inputs"].values()):
                self._body[name] = node
                inside.add(name)
        read = [*wanted.values(), *(value for node in self._body.values() for value in node["inputs"].values())]
        self.outside = [value for value in read if is_link(value) and value[0] not in inside]
        self._caches = execution.CacheSet(execution.CacheType.NONE)
        self._caches.objects = HierarchicalCache(CacheKeySetID)  # a node may keep a model on itself
        self._caches.all = [self._caches.outputs, self._caches.objects]

    async def run(self, given: Mapping[str, Any], extra_data: dict[str, Any]) -> dict[str, Any]:
        """One pass. `given` holds the outputs of the sources and of `outside`, under `link_name`."""

        def fill(value: Any) -> Any:
            return given[link_name(value)] if is_link(value) and value[0] not in self._body else value

        prompt = DynamicPrompt(self._prompt.get_original_prompt())
        for name, node in self._body.items():
            prompt.ephemeral_prompt[name] = node | {"inputs": {key: fill(old) for key, old in node["inputs"].items()}}
        await self._caches.objects.set_prompt(prompt, self._body, None)
        order = ExecutionList(prompt, self._caches.outputs)
        made = {key: value for key, value in self._wanted.items() if is_link(value) and value[0] in self._body}
        for name, _ in made.values():
            order.add_node(name)
            order.cache_link(name, READER)
        await self._execute(prompt, order, extra_data)
        results = {key: fill(value) for key, value in self._wanted.items()}
        for key, (name, slot) in made.items():
            values = order.get_cache(name, READER).outputs[slot]
            if len(values) != 1 or isinstance(values[0], ExecutionBlocker):
                raise RecapError(f"{self._title(name)} must give one batch for each piece, not a list or nothing.")
            results[key] = values[0]
        return results

    async def _execute(self, prompt: Any, order: Any, extra_data: dict[str, Any]) -> None:
        server, queue = PromptServer.instance, get_executing_context().prompt_id
        state: tuple[Any, ...] = (extra_data, set(), queue, order, {}, {}, {})
        # After 0.33, the executor also takes the server's asset_manager.
        services = [getattr(server, name, None) for name in list(inspect.signature(execution.execute).parameters)[11:]]
        while not order.is_empty():
            name, details, error = await order.stage_node_execution()
            if error is None:
                result, details, error = await execution.execute(server, prompt, self._caches, name, *state, *services)
            if isinstance(error, comfy.model_management.InterruptProcessingException):
                raise error
            if error is not None:
                title = self._title(details["node_id"])
                raise RecapError(f"{title} failed on a piece: {details['exception_message']}") from error
            if result == execution.ExecutionResult.PENDING:
                order.unstage_node_execution()
            else:
                order.complete_node_execution()

    def _title(self, name: str) -> str:
        node = self._prompt.get_node(name)
        return f"{node.get('_meta', {}).get('title', node['class_type'])} (node {name})"
