"""VIDEO values: reading the host's, and handing out ours as files in its temp folder."""

import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import folder_paths
from comfy_api.latest import InputImpl, Types

from ...recap_core.chain.append import append
from ...recap_core.video.reader import VideoReader
from .progress import check_cancelled


def read_video(video: Any) -> VideoReader:
    if isinstance(video, InputImpl.VideoFromComponents):
        return _from_pictures(video)
    source = video.get_stream_source()
    reader = VideoReader(Path(source) if isinstance(source, str) else source)
    # Newer hosts trim and crop lazily, and still name the whole file as the source. Others are not asked for the
    # size, because the host cannot open a file whose title is not UTF-8.
    if hasattr(video, "get_active_trim_window") and (
        any(video.get_active_trim_window()) or sorted(video.get_dimensions()) != sorted(reader.stored_size)
    ):
        return _rendered(video)
    return reader


def _from_pictures(video: Any) -> VideoReader:
    """Create Video's. The host cannot stream it, and would save its pictures with visible loss."""
    parts = video.get_components()
    with TemporaryDirectory() as scratch:
        path, sound = Path(scratch, "video.mp4"), _rendered(video) if parts.audio else None
        append(None, parts.images, float(parts.frame_rate), path, sound=sound, on_pictures=check_cancelled)
        return VideoReader(BytesIO(path.read_bytes()))


def _rendered(video: Any) -> VideoReader:
    video.save_to(buffer := BytesIO(), format=Types.VideoContainer.MP4)
    return VideoReader(buffer)


class TempVideos:
    """Each file lives as long as its VIDEO value does, in the host's cache or elsewhere."""

    def __init__(self) -> None:
        self._alive: set[Path] = set()
        self._losses = 0

    @contextmanager
    def new(self) -> Iterator[tuple[Path, Any]]:
        """A path to write to, and the VIDEO that stands for it. If the body fails, nothing is left."""
        path = Path(folder_paths.get_temp_directory(), "recap", f"{uuid.uuid4().hex}.mp4")
        video = InputImpl.VideoFromFile(str(path))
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
