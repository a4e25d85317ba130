"""The models that are asked for: which files, on which device, in which precision."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..devices import DTYPES
from ..dino import DINO_REPO
from ..errors import RecapError, check_choice
from ..files.own import is_own
from ..hub import TEXT_ENCODER_REPO
from ..model.backends import CHOICES as ATTENTIONS
from ..novelty.admission import ADMISSIONS
from ..novelty.flow_spec import FlowSpec
from ..paths import portable_path, typed_path
from ..presets import SELF_FORCING, Backbone, HeliosBackbone


@dataclass(frozen=True)
class ScorerSpec:
    """What decides which patches enter the bank."""

    admission: str = "flow"
    flow: FlowSpec = field(default_factory=FlowSpec)
    dino: str = DINO_REPO  # a folder or a hub name
    entry_boost: bool = False
    every_frame: bool = False

    def __post_init__(self) -> None:
        if not is_own(self.admission):
            check_choice("admission rule", self.admission, ADMISSIONS)


@dataclass(frozen=True)
class ModelSpec:
    """A file that is None is the published one, which is downloaded once. A device or dtype that is None is chosen."""

    backbone: Backbone = SELF_FORCING
    checkpoint: Path | None = None
    loras: tuple[Path, ...] = ()  # on top of the backbone's own
    vae: Path | None = None
    text_encoder: str = TEXT_ENCODER_REPO  # a folder or a hub name
    scorer: ScorerSpec = field(default_factory=ScorerSpec)
    fp8: bool = False
    attention: str = "exact"
    dtype: str | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        check_choice("attention", self.attention, ATTENTIONS)
        if self.dtype is not None:
            check_choice("precision", self.dtype, DTYPES)
        if isinstance(self.backbone, HeliosBackbone) and (
            self.loras or self.vae or self.fp8 or self.attention != "exact"
        ):
            raise RecapError("Helios runs as published, so a LoRA, a VAE, fp8 or lossy attention does not apply.")

    def absolute(self) -> "ModelSpec":
        """The same, for a process that works in another folder."""
        return replace(
            self,
            checkpoint=self.checkpoint and self.checkpoint.absolute(),
            loras=tuple(lora.absolute() for lora in self.loras),
            vae=self.vae and self.vae.absolute(),
            scorer=replace(self.scorer, flow=self.scorer.flow.absolute()),
        )

    def to_json(self) -> dict[str, Any]:
        """What a run keeps, so that it can be continued by itself. The device belongs to the machine."""

        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items() if key not in ("backbone", "device")}
            if isinstance(value, tuple):
                return [plain(item) for item in value]
            is_path = isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute())
            return portable_path(Path(value)) if is_path else value

        return plain(asdict(self))

    @classmethod
    def from_json(cls, backbone: Backbone, facts: dict[str, Any]) -> "ModelSpec":
        """Raises one of `files.DAMAGE` if the facts are not what `to_json` gives."""
        scorer, flow = facts["scorer"], facts["scorer"]["flow"]
        return cls(
            backbone,
            checkpoint=_stored_path(facts["checkpoint"]),
            loras=tuple(filter(None, map(_stored_path, facts["loras"]))),
            vae=_stored_path(facts["vae"]),
            text_encoder=_stored_source(facts["text_encoder"]) or TEXT_ENCODER_REPO,
            scorer=ScorerSpec(
                scorer["admission"] if scorer["admission"] in ADMISSIONS else ScorerSpec.admission,
                FlowSpec(flow["method"], _stored_path(flow["weights"]), int(flow["iterations"])),
                _stored_source(scorer["dino"]) or DINO_REPO,
                bool(scorer["entry_boost"]),
                bool(scorer["every_frame"]),
            ),
            fp8=bool(facts["fp8"]),
            attention=facts["attention"],
            dtype=facts["dtype"],
        )


def _stored_source(text: str | None) -> str | None:
    """None for a network share: a run may be a stranger's, and Windows would log in there."""
    return None if text is None or text.replace("\\", "/").startswith("//") else text


def _stored_path(text: str | None) -> Path | None:
    return typed_path(source) if (source := _stored_source(text)) else None
