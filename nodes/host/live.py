"""Watching a video being made, and ending it early. `web/sampler.js` is the other side."""

import asyncio
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

import folder_paths
from aiohttp import web
from server import PromptServer

from ...recap_core.errors import RecapError
from ...recap_core.journal import Journal
from ...recap_core.sampling.block import Block
from ...recap_core.spec.video import VideoSpec
from ...recap_core.video.clips import ClipWriter
from .outputs import listing
from .progress import Progress

EXCERPT = 10  # seconds
FOLDER = "recap"
KEPT = 4  # excerpts, as a page may still be reading an older one

_running: dict[str, "Live"] = {}
_excerpts: deque[Path] = deque()


class Live:
    """A context manager around one sampler's journal. `partial` grows, and then becomes `path`."""

    def __init__(self, hidden: Any, video: VideoSpec, journal: Journal, path: Path, partial: Path, notes: str) -> None:
        self._node, self._video, self._journal = str(hidden.unique_id), video, journal
        self._path, self._partial = path, partial
        workflow = (hidden.extra_pnginfo or {}).get("workflow")
        self._workflow = workflow.get("id") if isinstance(workflow, dict) else None
        self._progress, self._blocks = Progress(video.blocks), 0
        self._latest: dict[str, Any] | None = None
        self.notes, self.finish = notes, Event()

    def __enter__(self) -> "Live":
        _running[self._node] = self
        self._announce()
        return self

    def __exit__(self, *_: object) -> None:
        del _running[self._node]
        self._send("recap.stopped", output=self.output)

    @property
    def output(self) -> dict[str, Any]:
        """What the node shows: the video, or as much as there is of it."""
        videos = [listing(file) for file in (self._path, self._partial) if file.exists()]
        return {"recap_video": videos[:1], "recap_text": [self.notes]}

    def show(self, block: Block) -> None:
        self._blocks = block.index + 1
        self._announce()
        self._progress.reach(self._blocks)

    def latest(self) -> dict[str, Any] | None:
        """The newest seconds as a small MP4, joined from the journal's clips with no encoding.

        The partial video will not do: a player would fetch all of it again for each block, and on Windows keep the
        writer from deleting it. Nor may a page feed it to a player in pieces, under `--disable-api-nodes`.
        """
        video, shown = self._video, self._blocks
        kept = self._journal.run.kept[:shown] if shown else ()
        first = max(0, len(kept) - round(EXCERPT / video.backbone.block_seconds))
        span = [self._time_of(first), self._time_of(len(kept))]
        if self._latest and self._latest["span"] == span:
            return self._latest
        path = Path(folder_paths.get_temp_directory(), FOLDER, f"{uuid.uuid4().hex}.mp4")
        with suppress(RecapError, OSError):  # there is no clip yet, or the run has ended
            with ClipWriter(path, *video.size, video.backbone.fps) as writer:
                for index, block in enumerate(kept[first:], first):
                    if clip := block.read().clip:
                        writer.add_clip(clip, video.frames_of(index))
            self._latest = {"video": {"filename": path.name, "subfolder": FOLDER, "type": "temp"}, "span": span}
            _excerpts.append(path)
            if len(_excerpts) > KEPT:
                _excerpts.popleft().unlink()
        return self._latest

    def _time_of(self, block: int) -> float:
        return min(self._video.seconds, self._video.backbone.time_of(block))

    def _announce(self) -> None:
        times = {"seconds": self._time_of(self._blocks), "of": self._video.seconds}
        self._send("recap.growing", video=listing(self._partial), notes=self.notes, **times)

    def _send(self, event: str, **news: Any) -> None:
        server = PromptServer.instance
        server.send_sync(event, {"node": self._node, "workflow": self._workflow, **news}, server.client_id)


@PromptServer.instance.routes.post("/recap/latest/{node}")
async def _latest(request: Any) -> web.Response:
    live = _running.get(request.match_info["node"])
    return web.json_response(live and await asyncio.to_thread(live.latest))


@PromptServer.instance.routes.post("/recap/finish/{node}")
async def _finish(request: Any) -> web.Response:
    if live := _running.get(request.match_info["node"]):
        live.finish.set()
    return web.json_response({"finishing": live is not None})
