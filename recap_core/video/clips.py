"""A video made of clips that were each encoded by themselves, so that any of them can be used again as it is."""

from concurrent.futures import Future
from contextlib import suppress
from fractions import Fraction
from io import BytesIO

import av
import numpy as np

from ..errors import RecapError
from ..files.blocks import Clip
from ..files.digests import digest
from .formats import H264, Encoder, Format
from .writer import VideoWriter


def clip_source(decoder: str) -> str:
    """Clips can be joined only if the same decoder and encoder made them."""
    return digest(decoder, av.library_versions["libavcodec"], H264)


class ClipWriter(VideoWriter):
    """A `VideoWriter` that takes clips in the place of `write`."""

    def add_frames(self, frames: np.ndarray, source: str) -> Future[Clip]:
        """Queue frames, which must not change afterwards, to be encoded as one clip."""
        return self._queue(len(frames), lambda: self._join(self._encoded(frames, source), len(frames)))

    def add_clip(self, clip: Clip, count: int) -> Future[Clip]:
        """Queue a clip's first frames."""
        return self._queue(count, lambda: self._join(self._checked(clip), count))

    def _checked(self, clip: Clip) -> Clip:
        """A stored one may be a stranger's."""
        with suppress(av.FFmpegError, LookupError), av.open(BytesIO(clip.data), "r", format="mp4") as container:
            codec, frames = container.streams.video[0].codec_context, sum(p.size > 0 for p in container.demux(video=0))
            if codec and (codec.name, (codec.width, codec.height), frames) == ("h264", self._size, clip.frames):
                return clip
        raise RecapError("The frames that are stored with a block of the run are damaged. Copy the run again.")

    def _start(self, form: Format, width: int, height: int) -> None:
        self._form, self._size, self._joined = form, (width, height), 0

    def _finish(self) -> None:
        """Nothing waits in an encoder."""

    def _encoded(self, frames: np.ndarray, source: str) -> Clip:
        with av.open(file := BytesIO(), "w", format="mp4") as container:
            encoder = Encoder(container, self._form, *self._size, self._fps)
            for frame in frames:
                encoder.encode(frame)
            encoder.flush()
        return Clip(file.getvalue(), len(frames), source)

    def _join(self, clip: Clip, count: int) -> Clip:
        with av.open(BytesIO(clip.data), "r", format="mp4") as container:
            if not self._joined:
                self._container.add_stream_from_template(container.streams.video[0], opaque=True)
            packets = [packet for packet in container.demux(video=0) if packet.size]
            for packet in packets[:count]:  # no frame depends on a later one
                packet.stream, packet.time_base = self._container.streams.video[0], Fraction(1 / self._fps)
                packet.pts = packet.dts = self._joined
                packet.duration = 1
                self._container.mux(packet)
                self._joined, self._whole_bytes = self._joined + 1, self.partial.stat().st_size
        return clip
