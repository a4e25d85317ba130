"""A setting: the models and the video of one column of a sweep."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..errors import RecapError
from ..request import Tuning
from ..spec.models import ModelSpec, ScorerSpec
from ..spec.video import VideoSpec
from .digests import setting_digest


@dataclass(frozen=True)
class Setting:
    name: str
    flags: str  # as they were typed, for the report
    models: ModelSpec
    video: VideoSpec
    tuning: Tuning
    digest: str

    @classmethod
    def of(cls, name: str, flags: str, models: ModelSpec, video: VideoSpec, tuning: Tuning) -> "Setting":
        return cls(name, flags, models.absolute(), video, tuning, setting_digest(models, video))

    @property
    def seconds(self) -> float:
        return self.video.frames / self.video.backbone.fps

    @property
    def made_on(self) -> dict[str, str]:
        """What a report says of it."""
        size = "{}x{}".format(*self.video.size)
        return {"Backbone": self.video.backbone.name, "Size": size, "Length": f"{self.seconds:.4g} s"}

    @property
    def weights(self) -> ModelSpec:
        """Equal for settings that can share loaded models."""
        return replace(self.models, scorer=ScorerSpec())


def check_distinct(settings: Iterable[Setting]) -> None:
    seen: dict[str, Setting] = {}
    for setting in settings:
        if (first := seen.setdefault(setting.digest, setting)) is not setting:
            raise RecapError(f"The settings {first.name!r} and {setting.name!r} would make the same videos.")
