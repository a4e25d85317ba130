"""H.264 in MP4, encoded on a thread of its own."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import TypeVar

import av
import numpy as np

from ..errors import RecapError
from ..geometry import FPS
from ..paths import PARTIAL, check_free, free_names
from .backlog import Backlog
from .formats import CRF, H264, Encoder, Format, finished_file, open_container, writing

FRAGMENTS = "frag_every_frame+empty_moov+default_base_moof"

T = TypeVar("T")


class VideoWriter:
    """Use as a context manager, and `write` batches of `[n, height, width, 3]` RGB bytes.

    Frames go straight to `partial`, a fragmented MP4 that plays even if the process is killed.
    A clean exit copies its packets to `path` as an ordinary MP4; any other exit leaves it in place.
    An older partial file is never replaced, and without `overwrite` neither is `path`.
    Both files hold `metadata` as tags: ComfyUI opens the JSON under `workflow` or `prompt` when one is dropped on it.
    """

    def __init__(
        self,
        path: Path,
        width: int,
        height: int,
        fps: Fraction | int = FPS,
        crf: int = CRF,
        *,
        partial: Path | None = None,
        overwrite: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self._overwrite, self._fps = path, overwrite, Fraction(fps)
        check_free(path, overwrite)
        self.partial = partial or free_names(path.with_suffix(""), PARTIAL)[0]
        self.frame_count = 0
        self._whole_bytes = 0  # where the last whole fragment ends
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.touch(exist_ok=False)
        self._metadata = metadata or {}
        self._container = open_container(self.partial, "mp4", self._fps, self._metadata, FRAGMENTS, flush_packets="1")
        form = replace(H264, options={**H264.options, "crf": str(crf)})
        self._start(form, width, height)
        self._backlog = Backlog()

    def write(self, frames: np.ndarray) -> None:
        """Queue a batch, which must not change afterwards. An odd side gains a copy of its last line."""
        self._queue(len(frames), lambda: self._encode(frames))

    def _queue(self, count: int, work: Callable[[], T]) -> Future[T]:
        with writing(self.path):
            done = self._backlog.add(work)
        self.frame_count += count
        return done

    def _start(self, form: Format, width: int, height: int) -> None:
        self._encoder = Encoder(self._container, form, width, height, self._fps)

    def _finish(self) -> None:
        self._encoder.flush()

    def __enter__(self: T) -> T:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            with writing(self.path) if error is None else suppress(OSError, av.FFmpegError):
                self._close()
                if error is None:
                    self._publish()
        finally:
            if not self.frame_count:
                self.partial.unlink(missing_ok=True)

    def _encode(self, frames: np.ndarray) -> None:
        for frame in frames:
            self._encoder.encode(frame)
            self._whole_bytes = self.partial.stat().st_size

    def _close(self) -> None:
        try:
            with self._container:
                self._backlog.close()
                self._finish()
        except (OSError, av.FFmpegError):
            os.truncate(self.partial, self._whole_bytes)  # half a fragment can make the whole file unreadable
            raise

    def _publish(self) -> None:
        if not self.frame_count:
            raise RecapError(f"There are no frames to write to {self.path.name}.")
        check_free(self.path, self._overwrite)
        with (
            av.open(str(self.partial.absolute())) as source,
            finished_file(self.path, "mp4", self._fps, self._metadata) as target,
        ):
            stream = target.add_stream_from_template(source.streams.video[0], opaque=True)  # or PyAV opens an encoder
            for packet in source.demux(video=0):
                if packet.dts is not None:
                    packet.stream = stream
                    target.mux(packet)
        self.partial.unlink()
