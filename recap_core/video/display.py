"""A decoded frame as a player shows it: in its true colours and shape, upright, opaque and without combing."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from .colour import Grade
from .stills import opaque

# swscale's BICUBIC, FULL_CHR_H_INT and ACCURATE_RND. Its default darkens a video by one level at each reading.
EXACT_COLOUR = 0x4 | 0x2000 | 0x40000
FULL_RANGE, BT709, UNTAGGED, BT601 = 2, 1, 2, 5  # FFmpeg's codes
HD_HEIGHT = 720  # from here up, browsers take an untagged video for BT.709
SAME_SHAPE = 0.02


class Display:
    """How to draw a stream's frames. It takes the first of `frames`, none of which may have been decoded yet."""

    def __init__(self, stream: av.VideoStream, frames: Iterator[av.VideoFrame]) -> None:
        codec = stream.codec_context
        self._tags = codec.colorspace, codec.color_range
        self._frames_are_tagged = codec.name not in ("vp8", "vp9")  # their decoders overwrite the container's tags
        stated = codec.color_primaries, codec.color_trc  # by the container; a decoder may blank them
        self.first = first = next(frames)
        decoded = codec.color_primaries, codec.color_trc
        self._grade = Grade.of(*(old if new == UNTAGGED else new for old, new in zip(stated, decoded, strict=True)))
        self._pixel_aspect = stream.sample_aspect_ratio or 1  # DVDs and camcorders store pixels that are not square
        self._size = max(1, round(first.width * self._pixel_aspect)), first.height
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        self._down, self._across = (-1 if step < 0 else 1 for step in ((b, c) if self._transposed else (d, a)))
        self.size = self._size[::-1] if self._transposed else self._size
        self.turned = self._transposed or -1 in (self._down, self._across)

    def draw(self, frame: av.VideoFrame, pixel_aspect: Fraction | None, converter: VideoReformatter) -> np.ndarray:
        """`[height, width, 3]` bytes. If the shape changes midstream, black bars keep the first frame's."""
        width, height = self._size
        if (frame.width, frame.height) != (self.first.width, self.first.height):
            wider = frame.width * (pixel_aspect or self._pixel_aspect) / frame.height / (width / height)
            if abs(wider - 1) > SAME_SHAPE:
                width, height = max(1, round(width * min(1, wider))), max(1, round(height / max(1, wider)))
        image = opaque(self._colours(frame, width, height, converter))
        if (width, height) != self._size:
            image = np.array(ImageOps.pad(Image.fromarray(image), self._size))
        if self._transposed:
            image = image.swapaxes(0, 1)
        return np.ascontiguousarray(image[:: self._down, :: self._across])

    def is_plain(self, frame: av.VideoFrame) -> bool:
        """Whether its planes are shown as they are, in limited-range BT.709."""
        self._tag(frame)
        whole = (frame.width, frame.height) == self.size and not (self.turned or frame.width % 2 or frame.height % 2)
        ours = frame.colorspace == BT709 and frame.color_range != FULL_RANGE and self._grade is None
        return whole and ours and frame.format.name.startswith("yuv4")

    def _tag(self, frame: av.VideoFrame) -> None:
        if not self._frames_are_tagged:
            frame.colorspace, frame.color_range = self._tags
        if frame.colorspace == UNTAGGED:
            frame.colorspace = self._tags[0]
        if frame.colorspace == UNTAGGED:
            frame.colorspace = BT709 if self.first.height >= HD_HEIGHT else BT601

    def _colours(self, frame: av.VideoFrame, width: int, height: int, converter: VideoReformatter) -> np.ndarray:
        self._tag(frame)
        clear = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        shallow, deep = ("rgba", "rgba64le") if clear else ("gbrp", "rgb48le")  # rgb24's bytes, in half the time
        # Before version 17, PyAV ignores a file's colour matrix unless the two sides' settings differ.
        image = converter.reformat(
            frame,
            width,
            height,
            deep if self._grade else shallow,
            interpolation=EXACT_COLOUR,
            src_color_range=frame.color_range,
            dst_color_range=FULL_RANGE,
            dst_colorspace=BT601,
        ).to_ndarray()
        if self._grade is None:
            return image
        graded = self._grade(image[..., :3])
        return np.dstack([graded, (image[..., 3] // 256).astype(np.uint8)]) if clear else graded


def deinterlaced(frames: Iterator[av.VideoFrame], time_base: Fraction) -> Iterator[av.VideoFrame]:
    """One frame for each, at the same time. Those that are not flagged as interlaced pass untouched."""
    for (interlaced, width, height, pixels), alike in groupby(
        frames, lambda frame: (frame.interlaced_frame, frame.width, frame.height, frame.format.name)
    ):
        if not interlaced:
            yield from alike
            continue
        graph = Graph()
        source = graph.add_buffer(width=width, height=height, format=av.VideoFormat(pixels), time_base=time_base)
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
        for frame in chain(alike, [None]):
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while whole := graph.vpull():
                    whole.pts = whole.pts and whole.pts // 2  # bwdif counts in fields
                    yield whole
