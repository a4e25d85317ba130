"""Adding frames to the end of a video."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from ..errors import RecapError
from ..paths import check_free
from ..video.reader import VideoReader
from ..video.timing import RATE_TOLERANCE, exact_rate
from ..video.writer import VideoWriter
from .images import OnFrames, to_frames
from .sound import Sound, prepare_sound
from .splice import can_splice, splice


@contextmanager
def appending(
    video: VideoReader | None,
    path: Path,
    shape: tuple[int, int, int],
    fps: Fraction | float,
    *,
    sound: Sound | None = None,
    partial: Path | None = None,
    on_frames: OnFrames | None = None,
    overwrite: bool = False,
) -> Iterator[Callable[[Iterable[Tensor]], None]]:
    """Gives a function that takes frames: `shape` is their number in all, their height and their width.

    At the end, `path` holds `video` and then those frames, with `sound` or else the video's own. What `VideoWriter`
    wrote is copied bit for bit; any other video is converted once. After a failure, the new frames are in `partial`.
    """
    check_free(path, overwrite)
    (count, height, width), rate = shape, exact_rate(fps)
    if video is not None:
        _check_alike(video, width, height, rate)
        rate, count, sound = video.fps, count + video.frame_count, sound or Sound.of_video(video)

    def add(images: Iterable[Tensor]) -> None:
        for image in images:
            if image.shape[:2] != (height, width):
                raise RecapError(f"One piece is {width}x{height} and another {image.shape[1]}x{image.shape[0]}.")
            writer.write(frames := to_frames(image[None]))
            if on_frames:
                on_frames(writer.frame_count, frames[0])

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        track = prepare_sound(sound, count / rate, Path(scratch))
        with VideoWriter(Path(scratch, "new.mp4"), width, height, rate, partial=partial) as writer:
            yield add
        parts = [VideoReader(writer.path, rate)]
        if video is not None:
            fits = can_splice(video, parts[0])
            parts.insert(0, video if fits else _converted(video, Path(scratch, "old.mp4"), on_frames))
        splice(parts, track, path, {})


def append(
    video: VideoReader | None,
    images: Tensor,
    fps: Fraction | float,
    path: Path,
    *,
    sound: Sound | None = None,
    on_frames: OnFrames | None = None,
    overwrite: bool = False,
) -> None:
    """`appending` for one IMAGE batch."""
    shape = len(images), images.shape[1], images.shape[2]
    with appending(video, path, shape, fps, sound=sound, on_frames=on_frames, overwrite=overwrite) as add:
        add(images)


def _converted(video: VideoReader, path: Path, on_frames: OnFrames | None) -> VideoReader:
    with VideoWriter(path, video.width, video.height, video.fps) as writer:
        for frame in video:
            writer.write(frame[None])
            if on_frames:
                on_frames(writer.frame_count, frame)
    return VideoReader(path, video.fps)


def _check_alike(video: VideoReader, width: int, height: int, fps: Fraction) -> None:
    if any((old + 1) // 2 != (new + 1) // 2 for old, new in ((video.width, width), (video.height, height))):
        raise RecapError(
            f"The images are {width}x{height} and the video is {video.width}x{video.height}. "
            "Scale the images, or start a new video."
        )
    if abs(video.fps / fps - 1) > RATE_TOLERANCE:
        raise RecapError(
            f"The images are for {float(fps):g} frames a second and the video has {float(video.fps):g}. "
            "Give every piece the same rate and multiplier."
        )
