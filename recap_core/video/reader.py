"""Any video file as a stream of upright RGB pictures, with square pixels and at a steady rate."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from ..errors import RecapError
from ..geometry import FPS

# swscale's BICUBIC, FULL_CHR_H_INT and ACCURATE_RND. Its default darkens a video by one level at each reading.
EXACT_COLOUR = 0x4 | 0x2000 | 0x40000
FULL_RANGE, BT601 = 2, 5  # FFmpeg's codes
# A title need not be UTF-8. PyAV 19 knows that, and has dropped the option.
ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if hasattr(InputContainer, "metadata_errors") else {}
STATE_THEIR_LENGTH = {"mp4", "matroska"}  # MOV and WebM included. FFmpeg estimates the length of most others.


class VideoReader:
    """Iterate it, as often as you like, for `[height, width, 3]` bytes.

    A picture is repeated or dropped where the file's timing strays from `fps`, which by default
    is the file's own average rate.
    """

    def __init__(self, source: Path | BinaryIO, fps: Fraction | int | None = None) -> None:
        self._source = source
        self.name = source.name if isinstance(source, Path) else "The video"
        with self.open() as container:
            stream = container.streams.video[0]
            self._file_fps = Fraction(stream.average_rate or stream.guessed_rate or FPS)
            first = next(container.decode(stream), None)
            if first is None:
                raise RecapError(f"{self.name} holds no pictures.")
            # AVI stamps frames in the order that they are stored, which B-frames are not shown in.
            shuffled = container.format.name == "avi" and stream.codec_context.has_b_frames
            self._origin = None if shuffled else _stamp(first)
            self.stored_size = first.width, first.height
            self._pixel_aspect = stream.sample_aspect_ratio or 1  # DVDs and camcorders store pixels that are not square
            self.height, self.width = self._upright(first).shape[:2]
        self.fps = Fraction(fps or self._file_fps)
        self._check_whole()

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read(0)

    @cached_property
    def frame_count(self) -> int:
        """How many there are, found without decoding."""
        with self.open() as container:
            stream = container.streams.video[0]
            stamps = [packet.pts for packet in _whole_packets(container) if packet.size and not packet.is_discard]
            if self._origin is None or None in stamps:
                return self._due(len(stamps) / self._file_fps)
            return self._due(max(stamps) * stream.time_base - self._origin + 1 / self._file_fps)

    @property
    def start_time(self) -> Fraction:
        """Seconds on the file's own clock, which its sound shares, at the first picture."""
        return self._origin or Fraction(0)

    def read(self, start: int) -> Iterator[np.ndarray]:
        """The pictures from number `start` on. Decoding begins at the key frame before it."""
        shown = start
        for frame, until in self._timed_frames(start / self.fps):
            if (due := self._due(until)) > shown:
                yield from [self._upright(frame)] * (due - shown)
                shown = due

    def _check_whole(self) -> None:
        """Half a download plays until its data ends. A partial file of ours states no more than it holds."""
        for seek in (True, False):  # the file's end is nearly always proof enough
            with self.open() as container:
                if not container.duration or STATE_THEIR_LENGTH.isdisjoint(container.format.name.split(",")):
                    return
                stream, stated = container.streams.video[0], Fraction(container.duration, av.time_base)
                if stream.duration and stream.time_base:  # chapters, for one, may outlast the pictures
                    stated = stream.duration * stream.time_base
                if seek:
                    with suppress(av.FFmpegError):
                        container.seek(int(stated * av.time_base))
                packets = (packet for packet in container.demux() if packet.pts is not None)
                held = max(((p.pts + (p.duration or 0)) * p.time_base for p in packets), default=0)  # type: ignore
            if held >= stated - max(Fraction(1, 2), 2 / self._file_fps):
                return
        raise RecapError(
            f"{self.name} is incomplete: it holds {float(held):.1f} s of its {float(stated):.1f} s. "
            "Fetch or copy it again, or convert it to a new file to use the part that is there."
        )

    def _due(self, seconds: Fraction) -> int:
        return max(1, int(seconds * self.fps + Fraction(1, 2)))

    def _timed_frames(self, since: Fraction) -> Iterator[tuple[av.VideoFrame, Fraction]]:
        """Each frame, with the time at which the next one replaces it."""
        held, now = None, Fraction(0)
        for number, frame in enumerate(self._frames(self.start_time + since)):
            stamp = None if self._origin is None else _stamp(frame)
            now = number / self._file_fps if stamp is None else stamp - self.start_time
            if held is not None:
                yield held, now
            held = frame
        if held is not None:
            yield held, now + 1 / self._file_fps

    def _frames(self, stamp: Fraction) -> Iterator[av.VideoFrame]:
        """Frames from `stamp` or earlier. A file without an index may seek past it, and is read from its start."""
        for seek in (True, False) if self._origin is not None and stamp > self._origin else (False,):
            with self.open() as container:
                stream = container.streams.video[0]
                stream.thread_type = "AUTO"
                if seek:
                    container.seek(int(stamp / stream.time_base), stream=stream)  # type: ignore[operator]
                frames = (frame for packet in _whole_packets(container) for frame in packet.decode())
                first = next(frames, None)
                if first is not None and (not seek or (first.key_frame and (_stamp(first) or 0) <= stamp)):
                    yield first
                    yield from frames
                    return

    def _upright(self, frame: av.VideoFrame) -> np.ndarray:
        width, height = max(1, round(self.stored_size[0] * self._pixel_aspect)), self.stored_size[1]
        # Before version 17, PyAV ignores a file's colour matrix unless the two sides' settings differ.
        picture = frame.to_ndarray(
            format="rgb24",
            width=width,
            height=height,
            interpolation=EXACT_COLOUR,
            src_color_range=frame.color_range,
            dst_color_range=FULL_RANGE,
            dst_colorspace=BT601,
        )
        return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))

    @contextmanager
    def open(self) -> Iterator[InputContainer]:
        """The file itself, for its packets."""
        source = self._source
        if not isinstance(source, Path):
            source.seek(0)
        elif not source.is_file():
            raise RecapError(f"There is no file at {source}.")
        try:
            file = str(source.absolute()) if isinstance(source, Path) else source
            with av.open(file, "r", **ANY_TITLE) as container:
                if container.format.name in ("concat", "hls", "dash"):
                    raise RecapError(f"{self.name} is a list of other files, not a video. Use the video itself.")
                if not container.streams.video:
                    raise RecapError(f"{self.name} has no video track.")
                yield container
        except av.FFmpegError as error:
            cure = "Fetch it again if it is incomplete, or convert it to MP4."
            raise RecapError(f"{self.name} cannot be read as a video: {error.strerror}. {cure}") from error


def _whole_packets(container: InputContainer) -> Iterator[Any]:
    """The video's, less one that a killed recording left unfinished."""
    for packet, following in pairwise(chain(container.demux(video=0), [None])):
        if packet is not None and (not packet.is_corrupt or (following is not None and following.size)):
            yield packet


def _stamp(frame: av.VideoFrame) -> Fraction | None:
    return None if frame.pts is None or frame.time_base is None else frame.pts * frame.time_base
