"""What a request can bring besides its prompts, and the checks that each fits the video."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from ..errors import RecapError, check_range
from ..files.blocks import KeptBlock
from ..geometry import MAX_SECONDS, PATCH
from ..memory import Memory
from ..memory.recap import RecapMemory
from ..model.fingerprint import Fingerprint
from ..presets import Backbone, HeliosBackbone
from ..spec.video import VideoSpec


@dataclass(frozen=True)
class Source:
    """Footage that a video follows: each block starts from its latents, with noise, instead of from noise alone."""

    latents: Tensor  # [channels, latent frames, h, w] in whole blocks, in the transformer's scale
    strength: float  # the share of the backbone's steps to take; 1 would ignore the footage

    def __post_init__(self) -> None:
        check_range("The strength", self.strength, 0, 1)

    def block(self, index: int, length: int) -> Tensor | None:
        """None beyond its end."""
        latents = self.latents[:, index * length : (index + 1) * length]
        return latents if latents.shape[1] else None


def first_step(strength: float, steps: int) -> int:
    """Where following a source begins. A backbone knows only its own noise levels, so this is the nearest of those.

    The first level is noise alone, so only a strength of 1 begins there.
    """
    return 0 if strength == 1 else steps - max(1, min(steps - 1, int(strength * steps + 0.5)))


@dataclass(frozen=True)
class Pin:
    """Patches that are in the bank from a given time on and never leave. They take none of its room."""

    latents: Tensor  # [channels, block, h, w]: the block that they are taken from
    patches: Tensor  # [n]: `latent frame * tokens in each + row * cols + col` within it
    tiles: Tensor  # [n, 16, 16, 3] bytes: what they look like
    embeds: Tensor | None = None  # the prompt under which the block is encoded; None: the one in force as it starts
    seconds: float = 0.0  # it starts with the first block at or after this time


def pinnable(memory: Memory) -> RecapMemory:
    if not (isinstance(memory, RecapMemory) and memory.bank):
        raise RecapError("Pins and carried banks go into RECAP's novelty bank, which is off. Switch it on.")
    return memory


def check_pins(video: VideoSpec, pins: tuple[Pin, ...]) -> None:
    """Refuse a video that can take no pins, or not these."""
    backbone, grid = video.backbone, video.grid
    if isinstance(backbone, HeliosBackbone):
        raise RecapError("A pin or a carried bank does not apply to Helios.")
    pinnable(video.start_memory()).reserve(sum(len(pin.patches) for pin in pins))
    for pin in pins:
        check_range("A pin's time", pin.seconds, 0, MAX_SECONDS)
        if pin.latents.shape != (backbone.channels, backbone.block, *grid.latent_size):
            raise RecapError(
                "What is pinned or carried comes from a {}x{} video".format(*backbone.size_of(pin.latents.shape))
                + f" in blocks of {pin.latents.shape[1]}, and this one is "
                + "{}x{} in blocks of {}.".format(*video.size, backbone.block)
            )
        inside = ((pin.patches >= 0) & (pin.patches < backbone.block * grid.tokens)).all()
        if not inside or pin.tiles.shape != (*pin.patches.shape, PATCH, PATCH, 3):
            raise RecapError("A pin's patches do not fit its block or its tiles.")


def check_given(video: VideoSpec, given: Tensor) -> None:
    """Refuse latents that this video cannot start with."""
    check_latents(video, given, "The start", is_held(given, video.backbone))
    if given.shape[1] > video.latent_frames:
        raise RecapError(
            f"The start already has {given.shape[1]} latent frames, and the length asked for is only "
            f"{video.latent_frames}. The length is the total, the start included."
        )


def is_held(given: Tensor, backbone: Backbone) -> bool:
    return backbone.holds_image and given.shape[1:2] == (1,)


def check_latents(video: VideoSpec, latents: Tensor, name: str, held: bool = False) -> None:
    backbone = video.backbone
    if latents.ndim != 4 or len(latents) != backbone.channels:
        raise RecapError(f"{name} latents are {list(latents.shape)}, not those of a {backbone.name} video.")
    if latents.shape[2:] != video.grid.latent_size:
        sizes = (*backbone.size_of(latents.shape), *video.size)
        raise RecapError("{} latents are of a {}x{} video, not {}x{}.".format(name, *sizes))
    if (count := latents.shape[1]) % backbone.block and not held:
        raise RecapError(
            f"{name} has {count} latent frames, but {backbone.name} takes whole blocks of {backbone.block}."
        )
    if not all(part.isfinite().all() for part in latents):
        raise RecapError(f"{name} latents hold NaN or infinity.")


@dataclass(frozen=True)
class Past:
    """The finished part of an earlier run, which a request goes on from."""

    name: str
    fingerprint: Fingerprint  # of the model that made it
    seeds: Mapping[int, int]  # each under the first latent frame that it made; earlier ones were given to that run too
    admission: str | None  # the rule that scored it, where that is known
    blocks: Mapping[int, KeptBlock]  # by number
    resumes: int  # the first block that it lacks. A retake has later ones.
