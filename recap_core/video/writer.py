"""H.264 in MP4, encoded on a thread of its own."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from types import TracebackType

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ..errors import RecapError
from ..files import atomic
from ..files.names import PARTIAL, check_free, free_names
from ..geometry import FPS

CRF = 14  # visually lossless: ComfyUI's Save Video copies these packets, so this is the final quality
BT709 = 1  # FFmpeg's code for the matrix, the primaries and the transfer curve alike
BACKLOG = 2  # batches that may wait for the encoder


@contextmanager
def copied_mp4(path: Path, model: av.VideoStream, fps: Fraction) -> Iterator[tuple[OutputContainer, av.VideoStream]]:
    """An ordinary MP4, written atomically, whose video stream takes the packets of `model` as they are."""
    options = {"movflags": "faststart", "video_track_timescale": str(fps.numerator)}
    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4", options=options) as target:
        yield target, target.add_stream_from_template(model, opaque=True)  # or older PyAV opens a new encoder


class VideoWriter:
    """Use as a context manager, and `write` batches of `[n, height, width, 3]` RGB bytes.

    Pictures go straight to `partial`, a fragmented MP4 that plays even if the process is killed.
    A clean exit copies its packets to `path` as an ordinary MP4; any other exit leaves it in place.
    An older partial file is never replaced, and without `overwrite` neither is `path`.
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
    ) -> None:
        self.path, self._overwrite, self._fps = path, overwrite, Fraction(fps)
        check_free(path, overwrite)
        self.partial = partial or free_names(path.with_suffix(""), PARTIAL)[0]
        self.pictures = 0
        self._whole_bytes = 0  # where the last whole fragment ends
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.touch(exist_ok=False)
        fragments = {"movflags": "frag_every_frame+empty_moov+default_base_moof", "flush_packets": "1"}
        self._container = av.open(str(self.partial.absolute()), "w", format="mp4", options=fragments)
        options = {"crf": str(crf), "preset": "veryfast", "tune": "zerolatency", "g": str(round(2 * fps))}
        self._stream = self._container.add_stream("libx264", rate=fps, options=options)
        self._stream.width, self._stream.height = width + width % 2, height + height % 2
        self._stream.pix_fmt = "yuv420p"
        codec = self._stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = ColorRange.MPEG
        self._converter = VideoReformatter()
        self._thread = ThreadPoolExecutor(1, "recap-video")
        self._pending: deque[Future[None]] = deque()

    def write(self, pictures: np.ndarray) -> None:
        """Queue a batch, which must not change afterwards. An odd side gains a copy of its last line."""
        self._wait(BACKLOG - 1)
        self._pending.append(self._thread.submit(self._encode, pictures, self.pictures))
        self.pictures += len(pictures)

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            self._close()
            if error is None:
                self._publish()
        except (OSError, av.FFmpegError) as failure:
            if error is None:
                raise self._unwritable(failure) from failure
        finally:
            if not self.pictures:
                self.partial.unlink(missing_ok=True)

    def _wait(self, backlog: int) -> None:
        try:
            while len(self._pending) > backlog:
                self._pending.popleft().result()
        except (OSError, av.FFmpegError) as failure:
            raise self._unwritable(failure) from failure

    def _unwritable(self, failure: Exception) -> RecapError:
        return RecapError(f"Could not write {self.path}: {failure}.")

    def _encode(self, pictures: np.ndarray, first: int) -> None:
        height, width = pictures.shape[1:3]
        if height % 2 or width % 2:
            pictures = np.pad(pictures, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        for number, picture in enumerate(pictures, first):
            frame = self._converter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts = number
            self._container.mux(self._stream.encode(frame))
            self._whole_bytes = self.partial.stat().st_size

    def _close(self) -> None:
        try:
            with self._container:
                self._thread.shutdown()
                while self._pending:
                    self._pending.popleft().result()
                if self.pictures:
                    self._container.mux(self._stream.encode())
        except (OSError, av.FFmpegError):
            os.truncate(self.partial, self._whole_bytes)  # half a fragment can make the whole file unreadable
            raise

    def _publish(self) -> None:
        if not self.pictures:
            raise RecapError(f"There are no pictures to write to {self.path.name}.")
        check_free(self.path, self._overwrite)
        with (
            av.open(str(self.partial.absolute())) as source,
            copied_mp4(self.path, source.streams.video[0], self._fps) as (target, stream),
        ):
            for packet in source.demux(video=0):
                if packet.dts is not None:
                    packet.stream = stream
                    target.mux(packet)
        self.partial.unlink()
