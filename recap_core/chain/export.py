"""A video at any size and rate, in a format to deliver or to edit, a few frames at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch
from PIL import Image, PngImagePlugin
from torch import Tensor

from ..errors import RecapError, check_range
from ..files.names import check_free
from ..video.backlog import Backlog
from ..video.formats import H264, H265, PRORES, Encoder, Format, finished_file
from .images import OnFrames, check_numbers, to_frames
from .rates import Interpolator, exact_rate, retimed
from .sound import Sound, prepare_sound
from .source import Source
from .splice import can_copy, sound_muxer, splice
from .upscale import Upscaler, resized, upscaled

FORMATS = {"h264": H264, "h265": H265, "prores": PRORES, "png": None}
SUFFIXES = {name: f".{form.container}" if form else "" for name, form in FORMATS.items()}  # PNGs fill a folder
MAX_SIDE = 8192
PNG_LEVEL = 1  # zlib's quickest: the frames are on their way to an editor

Sink = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Result:
    width: int
    height: int
    fps: Fraction
    frame_count: int

    @classmethod
    def of(cls, source: Source, fps: Fraction | float | None = None, scale: float = 1) -> "Result":
        """As long as the source, to the nearest frame."""
        check_range("The scale", scale, 0, MAX_SIDE)
        width, height = (round(side * scale) for side in (source.width, source.height))
        if not 2 <= min(width, height) <= max(width, height) <= MAX_SIDE:
            raise RecapError(f"The result would be {width}x{height}; a side can be 2 to {MAX_SIDE}. Change the scale.")
        rate = exact_rate(source.fps if fps is None else fps)
        return cls(width, height, rate, max(1, round(source.frame_count * rate / source.fps)))

    def is_like(self, source: Source) -> bool:
        return (self.width, self.height, self.fps) == (source.width, source.height, source.fps)


def export(
    source: Source,
    path: Path,
    result: Result,
    kind: str = "h264",
    *,
    upscaler: Upscaler | None = None,
    interpolator: Interpolator | None = None,
    sound: Sound | None = None,
    metadata: Mapping[str, str] | None = None,
    on_frames: OnFrames | None = None,
    overwrite: bool = False,
) -> None:
    """Write `path` whole, or not at all. H.264 that needs no change is copied. A new rate needs an `interpolator`."""
    form, metadata = FORMATS[kind], metadata or {}
    check_free(path, overwrite and form is not None)  # a folder may hold anything, so it is never replaced
    unchanged = upscaler is None and result.is_like(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as scratch, torch.no_grad():
        seconds = result.frame_count / result.fps
        track = prepare_sound(sound, seconds, Path(scratch), form.container if form else "wav")
        if unchanged and form is H264 and source.video and can_copy(source.video):
            splice([source.video], track, path, metadata)
            return
        frames = source.frames() if unchanged else _changed(source, result, upscaler, interpolator)
        sink = _file(path, form, result, track, metadata) if form else _folder(path, Path(scratch), track, metadata)
        try:
            with sink as write, closing(Backlog()) as backlog:
                for done, frame in enumerate(frames, 1):
                    shown = frame.numpy() if frame.dtype == torch.uint8 else to_frames(frame[None])[0]
                    deep = form is not None and form.deep and frame.is_floating_point()
                    backlog.add(write, frame.numpy() if deep else shown)
                    if on_frames:
                        on_frames(done, shown)
        except (OSError, av.FFmpegError) as failure:
            raise RecapError(f"Could not write {path}: {failure}") from failure


def _changed(
    source: Source, result: Result, upscaler: Upscaler | None, interpolator: Interpolator | None
) -> Iterable[Tensor]:
    """Upscaling comes first, so that the costlier model sees each original frame once and no others."""
    frames = _checked(upscaled(map(_floats, source.frames()), upscaler)) if upscaler else source.frames()
    frames = (resized(frame, result.width, result.height) for frame in frames)
    if result.fps == source.fps:
        return frames
    assert interpolator is not None
    return retimed(map(_floats, frames), source.fps / result.fps, result.frame_count, interpolator)


def _checked(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    for frame in frames:
        check_numbers(frame)
        yield frame.float()


def _floats(frame: Tensor) -> Tensor:
    return frame if frame.is_floating_point() else frame / 255


@contextmanager
def _file(path: Path, form: Format, result: Result, track: Path | None, tags: Mapping[str, str]) -> Iterator[Sink]:
    with finished_file(path, form.container, result.fps, tags) as target:
        encoder = Encoder(target, form, result.width, result.height, result.fps)
        with sound_muxer(track, target) as advance:

            def write(frame: np.ndarray) -> None:
                advance(encoder.frame_count / result.fps)
                encoder.encode(frame)

            yield write
            encoder.flush()


@contextmanager
def _folder(path: Path, scratch: Path, track: Path | None, tags: Mapping[str, str]) -> Iterator[Sink]:
    chunks, numbers = PngImagePlugin.PngInfo(), count(1)
    chunks.add(b"sRGB", b"\0")
    for key, text in tags.items():
        chunks.add_text(key, text)
    (folder := scratch / "frames").mkdir()
    yield lambda frame: Image.fromarray(frame).save(
        folder / f"{next(numbers):06}.png", pnginfo=chunks, compress_level=PNG_LEVEL
    )
    if track:
        track.rename(folder / track.name)
    folder.rename(path)
