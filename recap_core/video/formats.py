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
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from ..errors import RecapError
from ..paths import atomic

CRF = 14  # visually lossless: ComfyUI's Save Video copies these packets, so this is the final quality
BT709 = 1  # FFmpeg's code for the matrix, the primaries and the transfer curve alike
LUMA = np.array([0.2126, 0.7152, 0.0722])
TO_YUV = np.stack([219 * LUMA, 112 * ([0, 0, 1] - LUMA) / (1 - LUMA[2]), 112 * ([1, 0, 0] - LUMA) / (1 - LUMA[0])])
BLACK = np.array([[16], [128], [128]])
STRIP = 32  # lines, which stay in the CPU's cache

Frame = np.ndarray | av.VideoFrame
"""`[height, width, 3]` RGB, of bytes or of floats in 0..1, or a decoded frame that is in limited-range BT.709."""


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
def writing(path: Path) -> Iterator[None]:
    """Names the file in the error of a full disk, or of an encoder that gives up."""
    try:
        yield
    except (OSError, av.FFmpegError) as failure:
        raise RecapError(f"Could not write {path}: {failure}.") from failure


@contextmanager
def finished_file(path: Path, kind: str, fps: Fraction, metadata: Mapping[str, str]) -> Iterator[OutputContainer]:
    """An ordinary MP4 or MOV, which appears at `path` only when it is whole."""
    with atomic(path) as scratch, open_container(scratch, kind, fps, metadata, "faststart") as container:
        yield container


class Encoder:
    """Adds a video stream to a container. Frames of another size are scaled to its own."""

    def __init__(self, container: OutputContainer, form: Format, width: int, height: int, fps: Fraction) -> None:
        if min(width, height) < form.least_side:
            raise RecapError(f"This format needs sides of {form.least_side} or more, not {width}x{height}.")
        self._container, self._fps, self.frame_count = container, fps, 0
        stream = container.add_stream(form.codec, rate=fps, options={"g": str(round(2 * fps)), **form.options})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = even(width), even(height), form.pixels
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = ColorRange.MPEG
        if form.tag:
            codec.codec_tag = form.tag
        if form.deep:
            codec.thread_type = "AUTO"
        self._stream, self._form, self._size = stream, form, (width, height)
        self._converters: dict[tuple[int, int, str], Graph] = {}

    def encode(self, frame: Frame) -> None:
        """An odd side gains a copy of its last line."""
        if isinstance(frame, np.ndarray):
            height, width = frame.shape[:2]
            if (width, height) == self._size and (height % 2 or width % 2):
                frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            frame = _raw(frame if self._form.deep else to_bytes(frame))
        frame.pts, frame.time_base = self.frame_count, 1 / self._fps
        frame.pict_type = PictureType.NONE  # or the encoder would repeat the choices of the source's
        if (kind := (frame.width, frame.height, frame.format.name)) not in self._converters:
            self._converters[kind] = self._open_converter(frame)
        self._converters[kind].vpush(frame)
        self._container.mux(self._stream.encode(self._converters[kind].vpull()))
        self.frame_count += 1

    def flush(self) -> None:
        for packet in self._stream.encode() if self.frame_count else ():
            if self.frame_count < 3:  # none is reordered, and x265 leaves their decoding times uninitialised
                packet.dts = packet.pts
            self._container.mux(packet)

    def _open_converter(self, model: av.VideoFrame) -> Graph:
        """Filters, because ProRes takes its colour tags from each frame, which older PyAV cannot set."""
        graph, codec = Graph(), self._stream.codec_context
        flags = "bilinear" if (model.width, model.height) == (codec.width, codec.height) else "bicubic"
        colours = "in_color_matrix=bt709:out_color_matrix=bt709:out_range=tv:out_chroma_loc=left"
        graph.link_nodes(
            graph.add_buffer(width=model.width, height=model.height, format=model.format, time_base=model.time_base),
            graph.add("scale", f"{codec.width}:{codec.height}:{colours}:flags={flags}"),
            graph.add("sidedata", "mode=delete"),  # such as captions, which a repeated frame would garble
            graph.add("format", self._form.pixels),
            graph.add("setparams", "colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"),
            graph.add("buffersink"),
        ).configure()
        return graph


def even(side: int) -> int:
    return side + side % 2


def check_numbers(pixels: np.ndarray) -> None:
    """NaN would turn into black."""
    if np.isnan(pixels.sum()):
        raise RecapError("A frame holds NaN. The model that made it overflowed or is damaged: run it in float32.")


def to_bytes(frame: np.ndarray) -> np.ndarray:
    """Floats are checked and rounded."""
    if frame.dtype == np.uint8:
        return frame
    rounded = np.empty(frame.shape, np.uint8)
    for top in range(0, len(frame), STRIP):
        levels = frame[top : top + STRIP] * np.float32(255)
        check_numbers(levels)
        np.rint(levels.clip(0, 255, out=levels), out=rounded[top : top + STRIP], casting="unsafe")
    return rounded


def _raw(frame: np.ndarray) -> av.VideoFrame:
    if frame.dtype == np.uint8:
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
    planes = (256 * TO_YUV).astype(np.float32) @ frame.reshape(-1, 3).T  # swscale makes 16-bit RGB 0.4% too bright
    planes += (256 * BLACK + 0.5).astype(np.float32)
    planes = np.moveaxis(planes.astype(np.uint16).reshape(3, *frame.shape[:2]), 0, -1)
    return av.VideoFrame.from_ndarray(planes, format="yuv444p16le")
