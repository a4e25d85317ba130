"""How seconds, frames, latent frames and patches relate in a Wan model.

A *frame* is one image of the video. Latent frame 0 holds frame 0, and latent frame k holds frames 4k-3 to 4k.
A *patch* is the square of pixels that one token stands for.
"""

from dataclasses import dataclass

from .errors import RecapError, check_range

FPS = 16  # this, the channels and the patch are Wan 2.1's; a backbone says its own
FRAMES_PER_LATENT = 4
LATENT_CHANNELS = 16
PATCH = 16
MAX_SIDE = 4096
MAX_SECONDS = 3600


@dataclass(frozen=True)
class Grid:
    """The patches of one latent frame."""

    rows: int
    cols: int

    @classmethod
    def of(cls, width: int, height: int, patch: int = PATCH) -> "Grid":
        check_sides(width, height, patch)
        return cls(height // patch, width // patch)

    @property
    def tokens(self) -> int:
        return self.rows * self.cols

    @property
    def latent_size(self) -> tuple[int, int]:
        """Height and width of a latent frame."""
        return 2 * self.rows, 2 * self.cols


def frames_in(latent_frames: int) -> int:
    """How many frames the first `latent_frames` decode to."""
    return max(0, FRAMES_PER_LATENT * latent_frames - 3)


def latent_frame_of(frame: int) -> int:
    """The latent frame that holds a frame."""
    return (frame + 3) // FRAMES_PER_LATENT


def check_sides(width: int, height: int, step: int) -> None:
    check_range("The width", width, step, MAX_SIDE)
    check_range("The height", height, step, MAX_SIDE)
    if width % step or height % step:
        nearest = "x".join(str(round(side / step) * step) for side in (width, height))
        raise RecapError(f"Width and height must be multiples of {step}; {width}x{height} is not. Use {nearest}.")
