"""Watching a video being made, and ending it early. `web/sampler.js` is the other side."""

from pathlib import Path
from threading import Event
from typing import Any

from aiohttp import web
from server import PromptServer

from ...recap_core.sampling.block import Block
from ...recap_core.spec.video import VideoSpec
from .outputs import listing
from .progress import Progress

_running: dict[str, "Live"] = {}


class Live:
    """A context manager around one sampler's run. `partial` is the MP4 that grows."""

    def __init__(self, node: str, video: VideoSpec, partial: Path) -> None:
        self._node, self._video, self._partial = str(node), video, partial
        self._progress, self.finish = Progress(video.blocks), Event()

    def __enter__(self) -> "Live":
        _running[self._node] = self
        return self

    def __exit__(self, *_: object) -> None:
        del _running[self._node]

    def show(self, block: Block) -> None:
        video, server = self._video, PromptServer.instance
        done = min(video.seconds, video.backbone.time_of(block.index + 1))
        news = {"node": self._node, "video": listing(self._partial), "seconds": done, "of": video.seconds}
        server.send_sync("recap.growing", news, server.client_id)
        self._progress.reach(block.index + 1, block.last_frame)


@PromptServer.instance.routes.post("/recap/finish/{node}")
async def _finish(request: Any) -> web.Response:
    if live := _running.get(request.match_info["node"]):
        live.finish.set()
    return web.json_response({"finishing": live is not None})
