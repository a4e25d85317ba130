"""Cutting a range into overlapping pieces, and joining what other nodes make of them."""

from torch import Tensor

from ..errors import RecapError

MAX_MULTIPLIER = 16


def repeated(overlap: int, multiplier: int) -> int:
    """How many frames a piece shares with the one before, once each gap has become `multiplier` steps."""
    return (overlap - 1) * multiplier + 1 if overlap else 0


def find_multiplier(given: int, made: int) -> int | None:
    """An interpolator makes (n - 1) x multiplier + 1 frames of n, or n x multiplier if it holds the last."""
    most = MAX_MULTIPLIER if given > 1 else 1  # one frame has no gap to fill: more are a clip made from it
    choices = range(1, most + 1)
    holding = {given * times: times for times in choices}
    return (holding | {repeated(given, times): times for times in choices}).get(made)


class Pieces:
    """A `window` that moves along `whole`, whose new frames begin at 0. `join` each one's result, then `advance`.

    All windows have `length` frames, because video models take only certain lengths: the last reaches further back.
    A `length` of 0 takes everything at once.
    """

    def __init__(self, whole: range, length: int, overlap: int, fade: bool) -> None:
        self.several, self.multiplier = 0 < length < whole.stop, 1
        if self.several and overlap >= length:
            raise RecapError(f"An overlap of {overlap} leaves nothing new in a piece of {length} frames.")
        self._whole, self._overlap, self._fade = whole, overlap, fade
        self.window = whole[:length] if self.several else whole
        self._made = 0  # frames in each result
        self._held: list[Tensor] = []  # the last result's end, which the next one covers too
        self.first = self.reached = 0  # the joined frames so far, counted at the results' rate
        self.frame_count = 0  # how many there will be

    def advance(self) -> int | None:
        """Move on, and give the frames that the window shares with the one before. None is the end."""
        old = self.window
        if old.stop == self._whole.stop:
            return None
        start = min(old.stop - self._overlap, self._whole.stop - len(old))
        self.window = range(start, start + len(old))
        return old.stop - start

    def join(self, images: Tensor, multiplier: int = 0) -> list[Tensor]:
        """The frames that are final now. The first result settles the multiplier, and shows it if 0 is given."""
        if not self._made:
            self._learn(len(images), multiplier)
        elif len(images) != self._made:
            raise RecapError(f"One piece came back with {self._made} frames and another with {len(images)}.")
        last = self.window.stop == self._whole.stop
        end = len(images) if last else repeated(len(self.window), self.multiplier)
        frames = list(images[self.reached - self.window.start * self.multiplier : end])
        for index, old in enumerate(self._held):
            share = (index + 1) / (len(self._held) + 1)
            frames[index] = old.lerp(frames[index], share) if self._fade else old
        final = len(frames) if last else max(0, len(frames) - repeated(self._overlap, self.multiplier))
        self._held = [frame.clone() for frame in frames[final:]]
        self.reached += final
        return frames[:final]

    def _learn(self, made: int, multiplier: int) -> None:
        given, found = len(self.window), find_multiplier(len(self.window), made)
        if self.several and (found is None or multiplier not in (0, found)):
            raise RecapError(
                f"A piece of {given} frames came back with {made}, so the pieces cannot be joined. Choose a length "
                "that the nodes keep (Wan takes 4n + 1, such as 81), and a multiplier of 0 or the interpolator's."
            )
        self._made, self.multiplier = made, multiplier or found or 1
        if self.multiplier > 1:  # or the gap between two pieces would stay empty
            self._overlap = max(self._overlap, 1)
        start = self._whole.start * self.multiplier
        self.first = self.reached = start + repeated(-self._whole.start, self.multiplier)
        self.frame_count = (self._whole.stop - given) * self.multiplier + made - self.first
        if self.frame_count < 1:
            raise RecapError(f"The overlap covers all {made} frames. Nothing is left to add.")
