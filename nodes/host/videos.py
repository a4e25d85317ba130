"""VIDEO values: reading the host's, and handing out ours as files in its temp folder."""

import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import folder_paths
from comfy_api.latest import InputImpl, Types

from ...recap_core.chain.append import append
from ...recap_core.chain.sound import Sound
from ...recap_core.video.reader import VideoReader
from .progress import check_cancelled


def read_video(video: Any) -> VideoReader:
    """Newer hosts trim and crop lazily, and still name the whole file as the source."""
    if isinstance(video, InputImpl.VideoFromComponents):
        return _from_images(video.get_components())
    source = video.get_stream_source()
    trim = video.get_active_trim_window() if hasattr(video, "get_active_trim_window") else (0, 0)
    reader = VideoReader(Path(source) if isinstance(source, str) else source, trim=trim)
    return _rendered(video) if _cropped(video, reader) else reader


def _cropped(video: Any, reader: VideoReader) -> bool:
    """The host does not tell where it crops, so only it can do that."""
    if hasattr(video, "as_cropped"):
        with suppress(ValueError):  # it cannot open this file, as with a title that is not UTF-8, so it has no crop
            return sorted(video.get_dimensions()) != sorted(reader.stored_size)
    return False


def _from_images(parts: Any) -> VideoReader:
    """Create Video's. The host cannot stream it, and would save its frames with visible loss."""
    with TemporaryDirectory() as scratch:
        path, audio = Path(scratch, "video.mp4"), parts.audio
        sound = Sound.of_audio(audio["waveform"][0], audio["sample_rate"]) if audio else None
        append(None, parts.images, float(parts.frame_rate), path, sound=sound, on_frames=check_cancelled)
        return VideoReader(BytesIO(path.read_bytes()))


def _rendered(video: Any) -> VideoReader:
    video.save_to(buffer := BytesIO(), format=Types.VideoContainer.MP4)
    return VideoReader(buffer)


class _TempVideo(InputImpl.VideoFromFile):
    """The host's trimmed or cropped VIDEO takes only the file's name from this one. Here it keeps this one alive."""

    origin: Any = None


def _keeping_origin(edit: Callable[..., Any]) -> Callable[..., Any]:
    def edited(self: _TempVideo, *args: Any, **options: Any) -> Any:
        video = edit(self, *args, **options)
        if type(video) is InputImpl.VideoFromFile:
            video.__class__, video.origin = _TempVideo, self
        return video

    return edited


for _edit in ("as_trimmed", "as_cropped"):
    if hasattr(_TempVideo, _edit):
        setattr(_TempVideo, _edit, _keeping_origin(getattr(_TempVideo, _edit)))


class TempVideos:
    """Each file lives as long as its VIDEO value or one cut from it does, in the host's cache or elsewhere."""

    def __init__(self) -> None:
        self._alive: set[Path] = set()
        self._losses = 0

    @contextmanager
    def new(self) -> Iterator[tuple[Path, Any]]:
        """A path to write to, and the VIDEO that stands for it. If the body fails, nothing is left."""
        path = Path(folder_paths.get_temp_directory(), "recap", f"{uuid.uuid4().hex}.mp4")
        video = _TempVideo(str(path))
        delete = weakref.finalize(video, self._delete, path)
        try:
            yield path, video
        except BaseException:
            delete()
            raise
        self._alive.add(path)

    def fingerprint(self) -> int:
        """Changes when someone else has deleted a file, so that the host runs its node again."""
        lost = {path for path in tuple(self._alive) if not path.exists()}
        self._losses += len(lost & self._alive)
        self._alive -= lost
        return self._losses

    def _delete(self, path: Path) -> None:
        self._alive.discard(path)
        for file in path.parent.glob(f"{path.stem}*"):
            with suppress(OSError):  # Windows refuses while a player has it open; the host wipes it later
                file.unlink()
