"""What the published alternatives to RECAP share: the settings that they refuse, and what a scene is."""

from typing import ClassVar

from ..errors import RecapError
from ..geometry import Grid
from ..presets import Backbone, Positions
from .policy import Memory, MemorySettings


class Rival(Memory):
    """A memory that brings its own sizes and positions, whatever the backbone's are."""

    positions: ClassVar[Positions]
    block: ClassVar[int | None] = None  # the only block size for which it is defined
    origin = 0  # the scene's first latent frame, from which `recall` counts

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        if settings.sink_strength != 1:
            raise self.refusal("has its own rule for the first latent frames. Switch RECAP's reinforced sink off")
        if settings.bank_frames:
            raise self.refusal("has its own long-term memory. Switch RECAP's novelty bank off")
        if settings.positions not in (None, self.positions):
            raise self.refusal(f"is defined on {self.positions} positions. Leave the positions at their default")
        if self.block not in (None, backbone.block):
            raise self.refusal(
                f"is defined for blocks of {self.block} latent frames, and {backbone.name} makes {backbone.block} "
                "at a time. Choose another backbone or another memory"
            )

    def scene(self, first: int) -> None:
        """None of them can change its sink but by beginning again, as a new video would."""
        vars(self).update(vars(type(self)(self.settings, self.backbone, self.grid)), origin=first)

    def refusal(self, reason: str) -> RecapError:
        return RecapError(f"The memory {self.settings.policy} {reason}.")
