"""Rolling Sink (arXiv:2602.07775): the opening stands in for the past, played to and fro for ever.

A block sees the real block before it. Every earlier time in the window holds a latent frame of the opening.
"""

from ..geometry import Grid
from ..model.cache import KVCache, Recall
from ..presets import Backbone
from .policy import MemorySettings
from .rival import Rival

WINDOW = 21


class RollingSink(Rival):
    positions = "absolute"
    block = 3

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        window, block = settings.window or WINDOW, backbone.block
        if settings.sink_frames is not None:
            raise self.refusal("takes its sink from the window, less one block. Set the window and not the sink")
        if window % block or window < 3 * block:
            raise self.refusal(f"needs a window of at least three whole blocks of {block}, not {window} latent frames")
        self.opening = window - block
        # Where the replay turns round it shows latent frames twice, and most of the opening waits out of sight.
        self.capacity = (window + window // block // 2 * block) * grid.tokens
        self._after_cut = False

    def recall(self, cache: KVCache, first: int, count: int) -> None:
        first -= self.origin
        replayed = range(max(0, first - self.opening), first - count)
        real = range(0) if self._after_cut else range(max(0, first - count), first)
        shown = [*real, *map(self._stand_in, replayed)]
        waiting = [each for each in self.layout.held(stop=self.opening) if each not in shown]

        cache.open_block(count, first)
        cache.recall(
            Recall(
                slots=self.layout.slots(shown + waiting),
                times=self.layout.per_token([*real, *replayed, *waiting]),
                sink=len(replayed) * self.grid.tokens,
                hidden=len(waiting) * self.grid.tokens,
            )
        )
        self.layout.settle(first, count, shown + waiting)
        self._after_cut = False

    def cut(self) -> None:
        self._after_cut = True

    def _stand_in(self, time: int) -> int:
        phase = time % (2 * self.opening)
        return min(phase, 2 * self.opening - 1 - phase)
