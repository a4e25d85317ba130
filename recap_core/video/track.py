"""A file that FFmpeg decodes, as frames with their own times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from io import BytesIO
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from ..errors import RecapError
from ..geometry import FPS
from .display import Display, deinterlaced
from .timing import steady_rate

# A title need not be UTF-8. PyAV 19 knows that, and has dropped the option.
ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if hasattr(InputContainer, "metadata_errors") else {}
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own skip a WebM's transparency


class Track:
    """Times are in seconds from the first frame, which is at `origin` on the file's clock."""

    def __init__(self, source: Path | BinaryIO, name: str) -> None:
        self._open, self._name = partial(open_video, source, name), name
        with self._open() as container:
            stream = container.streams.video[0]
            try:
                self._display = Display(stream, container.decode(stream))
            except StopIteration:
                raise RecapError(f"{name} holds no frames.") from None
            self._tick = _fraction(stream.time_base or 1)
            # AVI stamps frames in the order that they are stored, which B-frames are not shown in.
            shuffled = container.format.name == "avi" and stream.codec_context.has_b_frames
            self._first_stamp = None if shuffled else self._display.first.pts
        self.origin = (self._first_stamp or 0) * self._tick
        self.size, self.turned = self._display.size, self._display.turned
        self.stored_size = self._display.first.width, self._display.first.height
        with self._open() as container:
            self._measure(container)

    def timed(self, since: Fraction, planes: bool) -> Iterator[tuple[Callable[[], Any], Fraction]]:
        """From `since` or earlier, a way to draw each frame, and the time at which the next one replaces it.

        With `planes`, a frame that needs no drawing stays as it was decoded.
        """
        held, now, converter = None, Fraction(0), VideoReformatter()

        def draw(frame: av.VideoFrame, pixel_aspect: Fraction | None) -> Any:
            plain = planes and self._display.is_plain(frame)
            return frame if plain else self._display.draw(frame, pixel_aspect, converter)

        for number, (frame, pixel_aspect) in enumerate(self._frames(since)):
            if self._first_stamp is None or frame.pts is None:
                now = number / self.rate
            else:
                now = (frame.pts - self._first_stamp) * self._tick
            if held is not None:
                yield held, now
            held = partial(draw, frame, pixel_aspect)
        if held is not None:
            yield held, now + self._last_stays

    def _measure(self, container: InputContainer) -> None:
        """The rate and the length, from the packets' times alone: what a header states is often wrong."""
        stream = container.streams.video[0]
        packets = [(p.pts, p.duration or 0) for p in _whole_packets(container) if p.size and not p.is_discard]
        rates = [_fraction(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate]
        if self._first_stamp is None or not packets or any(stamp is None for stamp, _ in packets):
            self.rate = rates[0] if rates else Fraction(FPS)
            self._last_stays, self.length = 1 / self.rate, len(packets) / self.rate
        else:
            ticks = np.unique([self._first_stamp, *(stamp for stamp, _ in packets)]) - self._first_stamp
            self.rate = steady_rate(ticks[ticks >= 0] * float(self._tick), rates)
            # A recording may end on a still. With B-frames, its duration is on the packet that is stored last.
            stays = max(max(packets)[1], packets[-1][1])
            if stream.duration:
                stays = min(stays, stream.duration - int(ticks[-1]))
            self._last_stays = stays * self._tick if stays * self._tick * self.rate > 1.5 else 1 / self.rate
            self.length = int(ticks[-1]) * self._tick + self._last_stays
        if stated := _stated_length(container):
            self._check_whole(stated)

    def _check_whole(self, stated: Fraction) -> None:
        """Half a download plays until its data ends. A partial file of ours states no more than it holds."""
        enough = stated - max(Fraction(1, 2), 2 / self.rate)
        if self.origin + self.length >= enough:
            return
        with self._open() as container:  # the sound may outlast the frames
            packets = (packet for packet in container.demux() if packet.pts is not None)
            held = max(((p.pts + (p.duration or 0)) * p.time_base for p in packets), default=0)  # type: ignore
        if held < enough:
            raise RecapError(
                f"{self._name} is incomplete: it holds {float(held):.1f} s of its {float(stated):.1f} s. "
                "Fetch or copy it again, or convert it to a new file to use the part that is there."
            )

    def _frames(self, since: Fraction) -> Iterator[tuple[av.VideoFrame, Fraction | None]]:
        """Each with its pixels' shape. A file without an index may seek past `since`, and is read from its start."""
        if self._display.first.interlaced_frame:  # it is put together with the help of the frame before
            since -= 2 / self.rate
        stamp = int((self.origin + since) / self._tick)
        for seek in (True, False) if self._first_stamp is not None and since > 0 else (False,):
            with self._open() as container:
                stream = container.streams.video[0]
                decoder = _decoder(stream)
                if seek:
                    container.seek(stamp, stream=stream)
                frames = (frame for packet in _whole_packets(container) for frame in decoder.decode(packet))
                first = next(frames, None)
                if first is not None and (not seek or (first.key_frame and (first.pts or 0) <= stamp)):
                    for frame in deinterlaced(chain([first], frames), self._tick):
                        yield frame, decoder.sample_aspect_ratio
                    return


@contextmanager
def open_video(source: Path | BinaryIO, name: str) -> Iterator[InputContainer]:
    if isinstance(source, BytesIO):
        source = BytesIO(source.getvalue())  # the same memory with a position of its own, so that passes may overlap
    elif not isinstance(source, Path):
        source.seek(0)
    try:
        with av.open(str(source.absolute()) if isinstance(source, Path) else source, "r", **ANY_TITLE) as container:
            if container.format.name in ("concat", "hls", "dash"):
                raise RecapError(f"{name} is a list of other files, not a video. Use the video itself.")
            if not container.streams.video:
                raise RecapError(f"{name} has no video track.")
            yield container
    except av.FFmpegError as error:
        cure = "Fetch it again if it is incomplete, or convert it to MP4."
        raise RecapError(f"{name} cannot be read as a video: {error.strerror}. {cure}") from error


def _decoder(stream: av.VideoStream) -> Any:
    decoder: Any = stream.codec_context
    if decoder.name in ALPHA_DECODERS and _tags(stream).get("alpha_mode") == "1":
        decoder = av.CodecContext.create(ALPHA_DECODERS[decoder.name], "r")
    decoder.thread_type = "AUTO"
    return decoder


def _stated_length(container: InputContainer) -> Fraction | None:
    """In seconds, if the file's writer knew it. FFmpeg estimates the length of all but MP4, MOV, MKV and WebM."""
    stream, kinds = container.streams.video[0], container.format.name.split(",")
    # FFmpeg tags an MKV's track with its duration when it has finished. Into a pipe, it writes only a forecast.
    piped = _tags(container).get("encoder", "").startswith("Lavf") and "duration" not in _tags(stream)
    if not container.duration or not ("mp4" in kinds or ("matroska" in kinds and not piped)):
        return None
    if stream.duration and stream.time_base:  # chapters, for one, may outlast the frames
        return Fraction(stream.duration * stream.time_base)
    return Fraction(container.duration, av.time_base)


def _fraction(rational: Any) -> Fraction:
    """PyAV 19 has a rational type of its own."""
    return Fraction(rational.numerator, rational.denominator)


def _tags(owner: InputContainer | av.VideoStream) -> dict[str, str]:
    return {key.lower(): value for key, value in owner.metadata.items()}


def _whole_packets(container: InputContainer) -> Iterator[Any]:
    """The video's, less one that a killed recording left unfinished."""
    for packet, following in pairwise(chain(container.demux(video=0), [None])):
        if packet is not None and (not packet.is_corrupt or (following is not None and following.size)):
            yield packet
