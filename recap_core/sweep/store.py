"""A sweep's folder. Names follow from what a video was made with, so other settings never meet in one file.

    videos/<setting>-<digest>/<prompt>-<digest>-<seed>.mp4, and beside it .trace, .jpg and .json

The JSON record is written last, and a video counts only while it is the one that its record describes.
"""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import RecapError
from ..evaluate.figures import FIGURES, Findings
from ..files import DAMAGE
from ..paths import atomic, write_json
from .digests import digest
from .prompts import Script
from .settings import Setting
from .version1 import former_digest
from .worker import Outcome, StoredVideo

FORMAT, VERSION = "sweep-video", 1


def slug(text: str) -> str:
    """A hint of the text that is safe in a file name anywhere."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:40].strip("-") or "x"


@dataclass(frozen=True)
class Take:
    """One video of a sweep, and its place on disk."""

    setting: Setting
    script: Script
    seed: int
    video: Path

    @property
    def strip(self) -> Path:
        return self.video.with_suffix(".jpg")

    def stored(self) -> StoredVideo | None:
        """The finished video and its trace, if there are any."""
        return StoredVideo(self.video.read_bytes(), self._trace.read_bytes()) if self._record() else None

    @property
    def made(self) -> bool:
        return self._record() is not None

    def findings(self, method: str) -> Findings | None:
        """What was measured with the instruments that `method` is the digest of."""
        record = self._record()
        if record is None or not self.strip.is_file() or self.strip.stat().st_size != record.get("strip_bytes"):
            return None
        try:
            findings = Findings.from_json(record["measured"][method])
        except DAMAGE:  # not measured that way yet, or to be measured again
            return None
        return findings if findings.figures.keys() == FIGURES.keys() else None

    def save(self, method: str, outcome: Outcome) -> None:
        record, files = self._record(), {self.strip: outcome.strip}
        if outcome.stored:
            self.video.with_suffix(".json").unlink(missing_ok=True)
            record, files = None, files | {self.video: outcome.stored.video, self._trace: outcome.stored.trace}
        for path, contents in files.items():
            with atomic(path) as scratch:
                scratch.write_bytes(contents)
        measured = (record["measured"] if record else {}) | {method: outcome.findings.to_json()}
        facts = {"format": FORMAT, "version": VERSION, "name": self._name, "bytes": self._sizes()}
        about = {"prompt": self.script.text, "seed": self.seed, "options": self._options()}
        write_json(
            self.video.with_suffix(".json"), facts | about | {"strip_bytes": len(outcome.strip), "measured": measured}
        )

    @property
    def _trace(self) -> Path:
        return self.video.with_suffix(".trace")

    @property
    def _name(self) -> str:
        return f"{self.setting.digest}/{self.video.name}"

    def _options(self) -> dict[str, Any]:
        models, video = self.setting.models, self.setting.video
        sizes = {"backbone": video.backbone.name, "frames": video.frames, "size": video.size}
        return sizes | {"memory": asdict(video.memory), "models": models.to_json()}

    def _sizes(self) -> list[int]:
        return [file.stat().st_size for file in (self.video, self._trace)]

    def _record(self) -> dict[str, Any] | None:
        path = self.video.with_suffix(".json")
        try:
            record = json.loads(path.read_bytes())
            if record["version"] > VERSION:
                raise RecapError(f"{path} was written by a newer RECAP-Forcing. Update to go on with this sweep.")
            ours = (record["name"], record["bytes"]) == (self._name, self._sizes())
            return record if ours and isinstance(record["measured"], dict) else None
        except (FileNotFoundError, *DAMAGE):
            return None


def plan(output: Path, settings: list[Setting], scripts: list[Script], seeds: list[int]) -> list[Take]:
    """Every take. A setting that an earlier sweep ran, under any name, keeps its folder and its videos."""
    videos = output / "videos"
    settings = [_as_stored(setting, videos) for setting in settings]
    folders = [min(videos.glob(f"*-{s.digest}"), default=videos / f"{slug(s.name)}-{s.digest}") for s in settings]
    stems = [f"{slug(script.cues[0].text)}-{digest(script.shots)}" for script in scripts]
    return [
        Take(setting, script, seed, folder / f"{stem}-{seed}.mp4")
        for seed in seeds
        for script, stem in zip(scripts, stems, strict=True)
        for setting, folder in zip(settings, folders, strict=True)
    ]


def _as_stored(setting: Setting, videos: Path) -> Setting:
    former = former_digest(setting.models, setting.video)
    return replace(setting, digest=former) if former and any(videos.glob(f"*-{former}")) else setting
