"""Adding an IMAGE batch to the end of a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch import Tensor

from ..errors import RecapError, check_range
from ..files.names import check_free
from ..video.reader import VideoReader
from ..video.writer import VideoWriter
from .images import OnPictures, to_pictures
from .sound import prepare_sound
from .splice import can_splice, splice

MAX_FPS = 1000
RATE_TOLERANCE = 2e-4  # relative: 23.976 stands for 24000/1001, but 24 does not


def repeated(overlap: int, multiplier: int) -> int:
    """How many pictures a piece shares with the one before, once each gap has become `multiplier` steps."""
    return (overlap - 1) * multiplier + 1 if overlap else 0


def append(
    video: VideoReader | None,
    images: Tensor,
    fps: float,
    path: Path,
    *,
    skip: int = 0,
    sound: VideoReader | None = None,
    on_pictures: OnPictures | None = None,
    overwrite: bool = False,
) -> None:
    """Write `video` and then `images[skip:]` to `path`, with the sound of `sound` or else of `video`.

    What `VideoWriter` wrote is copied bit for bit. Any other video is converted once, on its first append.
    """
    check_free(path, overwrite)
    check_range("The frame rate", fps, 1 / MAX_FPS, MAX_FPS)
    if skip >= len(images):
        raise RecapError(f"The overlap covers {skip} frames, but there are only {len(images)}. Nothing is left to add.")
    height, width = images.shape[1:3]
    if video is not None:
        _check_alike(video, width, height, fps)
    rate = video.fps if video else Fraction(fps).limit_denominator(1001)

    def write(file: Path, pictures: Iterable[np.ndarray]) -> VideoReader:
        with VideoWriter(file, width, height, rate) as writer:
            for picture in pictures:
                writer.write(picture[None])
                if on_pictures:
                    on_pictures(writer.frame_count, picture)
        return VideoReader(file, rate)

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        seconds, source = ((video.frame_count if video else 0) + len(images) - skip) / rate, sound or video
        track = prepare_sound(source, seconds, Path(scratch, "sound.mp4")) if source else None
        parts = [write(Path(scratch, "new.mp4"), (to_pictures(image[None])[0] for image in images[skip:]))]
        if video is not None:
            parts.insert(0, video if can_splice(video, parts[0]) else write(Path(scratch, "old.mp4"), video))
        splice(parts, track, path)


def _check_alike(video: VideoReader, width: int, height: int, fps: float) -> None:
    if any((old + 1) // 2 != (new + 1) // 2 for old, new in ((video.width, width), (video.height, height))):
        raise RecapError(
            f"The images are {width}x{height} and the video is {video.width}x{video.height}. "
            "Scale the images, or leave 'video' unconnected to start a new one."
        )
    if abs(video.fps / fps - 1) > RATE_TOLERANCE:
        raise RecapError(
            f"The images are for {fps:g} frames a second and the video has {float(video.fps):g}. "
            "Give every piece the same fps and multiplier."
        )
