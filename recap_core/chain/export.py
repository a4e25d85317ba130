"""A video at any size, in a format to deliver or to edit, a few frames at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from ..paths import check_free
from ..video.backlog import Backlog
from ..video.formats import H264, H265, PRORES, Encoder, Format, Frame, finished_file, to_bytes, writing
from .sound import Sound, prepare_sound
from .source import Result, Source
from .splice import can_copy, sound_muxer, splice

FORMATS = {"h264": H264, "h265": H265, "prores": PRORES, "png": None}
SUFFIXES = {name: f".{form.container}" if form else "" for name, form in FORMATS.items()}  # PNGs fill a folder
PNG_LEVEL = 1  # zlib's quickest: the frames are on their way to an editor

Sink = Callable[[Any], None]


def export(
    source: Source,
    path: Path,
    result: Result,
    kind: str = "h264",
    *,
    sound: Sound | None = None,
    metadata: Mapping[str, str] | None = None,
    on_frames: Callable[[int], object] | None = None,
    overwrite: bool = False,
) -> None:
    """Write `path` whole, or not at all. H.264 that needs no change is copied. A new rate is `models.enhanced`'s job.

    `on_frames` is told how many frames are done, and may raise to cancel.
    """
    assert source.fps == result.fps
    form, metadata, video = FORMATS[kind], metadata or {}, source.video
    check_free(path, overwrite and form is not None)  # a folder may hold anything, so it is never replaced
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as name:
        scratch = Path(name)
        track = prepare_sound(sound, result.frame_count / result.fps, scratch, form.container if form else "wav")
        if form is H264 and video and result.is_like(source) and can_copy(video):
            splice([video], track, path, metadata)
            return
        frames = video.planes() if form and video else source.frames()
        sink = _file(path, form, result, track, metadata) if form else _folder(path, scratch, result, track, metadata)
        with writing(path), sink as write, closing(Backlog()) as backlog:
            for done, frame in enumerate(frames, 1):
                backlog.add(write, frame)
                if on_frames:
                    on_frames(done)


@contextmanager
def _file(path: Path, form: Format, result: Result, track: Path | None, tags: Mapping[str, str]) -> Iterator[Sink]:
    with finished_file(path, form.container, result.fps, tags) as target:
        encoder = Encoder(target, form, result.width, result.height, result.fps)
        with sound_muxer(track, target) as advance:

            def write(frame: Frame) -> None:
                advance(encoder.frame_count / result.fps)
                encoder.encode(frame)

            yield write
            encoder.flush()


@contextmanager
def _folder(path: Path, scratch: Path, result: Result, track: Path | None, tags: Mapping[str, str]) -> Iterator[Sink]:
    chunks, numbers = PngImagePlugin.PngInfo(), count(1)
    chunks.add(b"sRGB", b"\0")
    for key, text in tags.items():
        chunks.add_text(key, text)
    (folder := scratch / "frames").mkdir()

    def write(frame: np.ndarray) -> None:
        image = Image.fromarray(to_bytes(frame)).resize((result.width, result.height), Image.Resampling.BICUBIC)
        image.save(folder / f"{next(numbers):06}.png", pnginfo=chunks, compress_level=PNG_LEVEL)

    yield write
    if track:
        track.rename(folder / track.name)
    folder.rename(path)
