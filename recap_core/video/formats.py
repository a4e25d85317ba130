"""The formats that we write, all in BT.709, and the encoder and containers that they share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.filter import Graph
from av.video.reformatter import ColorRange

from ..errors import RecapError
from ..files import atomic

CRF = 14  # visually lossless: ComfyUI's Save Video copies these packets, so this is the final quality
BT709 = 1  # FFmpeg's code for the matrix, the primaries and the transfer curve alike
LUMA = np.array([0.2126, 0.7152, 0.0722])
TO_YUV = np.stack([219 * LUMA, 112 * ([0, 0, 1] - LUMA) / (1 - LUMA[2]), 112 * ([1, 0, 0] - LUMA) / (1 - LUMA[0])])
BLACK = np.array([[16], [128], [128]])


@dataclass(frozen=True)
class Format:
    container: str
    codec: str
    pixels: str
    options: Mapping[str, str]
    tag: str | None = None
    least_side: int = 1

    @property
    def deep(self) -> bool:
        """Whether it holds more than 8 bits."""
        return self.pixels.endswith("10le")


# With zerolatency a frame is on disk as soon as it is encoded, and none is reordered.
H264 = Format("mp4", "libx264", "yuv420p", {"crf": str(CRF), "preset": "veryfast", "tune": "zerolatency"})
_X265 = {"crf": str(CRF), "preset": "veryfast", "x265-params": "log-level=error"}
# Apple's players refuse the other tag, and x265 overruns its buffers on a frame narrower than one of its blocks.
H265 = Format("mp4", "libx265", "yuv420p10le", _X265, tag="hvc1", least_side=64)
PRORES = Format("mov", "prores", "yuv422p10le", {"profile": "3", "vendor": "apl0"})  # 422 HQ


def open_container(
    path: Path, kind: str, fps: Fraction, metadata: Mapping[str, str], flags: str, **options: str
) -> OutputContainer:
    """An MP4 or MOV whose clock counts frames exactly, with tags where ComfyUI looks for a workflow."""
    flags += "+use_metadata_tags" if metadata else ""
    options |= {"movflags": flags, "video_track_timescale": str(fps.numerator)}
    container = av.open(str(path.absolute()), "w", format=kind, options=options)
    container.metadata.update(metadata)
    return container


@contextmanager
def finished_file(path: Path, kind: str, fps: Fraction, metadata: Mapping[str, str]) -> Iterator[OutputContainer]:
    """An ordinary MP4 or MOV, which appears at `path` only when it is whole."""
    with atomic(path) as scratch, open_container(scratch, kind, fps, metadata, "faststart") as container:
        yield container


class Encoder:
    """Adds a video stream to a container, and takes `[height, width, 3]` RGB frames of bytes, or of floats in 0..1."""

    def __init__(self, container: OutputContainer, form: Format, width: int, height: int, fps: Fraction) -> None:
        if min(width, height) < form.least_side:
            raise RecapError(f"This format needs sides of {form.least_side} or more, not {width}x{height}.")
        self._container, self._fps, self.frame_count = container, fps, 0
        stream = container.add_stream(form.codec, rate=fps, options={"g": str(round(2 * fps)), **form.options})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, form.pixels
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = ColorRange.MPEG
        if form.tag:
            codec.codec_tag = form.tag
        if form.deep:
            codec.thread_type = "AUTO"
        self._stream, self._pixels = stream, form.pixels
        self._converter: Graph | None = None

    def encode(self, frame: np.ndarray) -> None:
        """An odd side gains a copy of its last line."""
        height, width = frame.shape[:2]
        if height % 2 or width % 2:
            frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        raw = _raw(frame)
        raw.pts, raw.time_base = self.frame_count, 1 / self._fps
        self._converter = self._converter or self._open_converter(raw)
        self._converter.vpush(raw)
        self._container.mux(self._stream.encode(self._converter.vpull()))
        self.frame_count += 1

    def flush(self) -> None:
        for packet in self._stream.encode() if self.frame_count else ():
            if self.frame_count < 3:  # none is reordered, and x265 leaves their decoding times uninitialised
                packet.dts = packet.pts
            self._container.mux(packet)

    def _open_converter(self, model: av.VideoFrame) -> Graph:
        """Filters, because ProRes takes its colour tags from each frame, which older PyAV cannot set."""
        graph = Graph()
        graph.link_nodes(
            graph.add_buffer(width=model.width, height=model.height, format=model.format, time_base=model.time_base),
            graph.add("scale", "in_color_matrix=bt709:out_color_matrix=bt709:out_range=tv:flags=bilinear"),
            graph.add("format", self._pixels),
            graph.add("setparams", "colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"),
            graph.add("buffersink"),
        ).configure()
        return graph


def _raw(frame: np.ndarray) -> av.VideoFrame:
    if frame.dtype == np.uint8:
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
    planes = (256 * TO_YUV).astype(np.float32) @ frame.reshape(-1, 3).T  # swscale makes 16-bit RGB 0.4% too bright
    planes += (256 * BLACK + 0.5).astype(np.float32)
    planes = np.moveaxis(planes.astype(np.uint16).reshape(3, *frame.shape[:2]), 0, -1)
    return av.VideoFrame.from_ndarray(planes, format="yuv444p16le")
