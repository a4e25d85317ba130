"""RECAP's memory for a backbone that was trained on several shots. Each block attends to

    [ the video's sink | novelty bank | the shot's sink | prior latent frames | the block itself ]

A new shot forgets nothing. It skips ahead in time, and its opening takes the place of the last shot's sink.
Only the sink of the shot in hand is reinforced: the others show a place that the video has left.
"""

from bisect import bisect_right

from ..geometry import Grid
from ..presets import Backbone
from .policy import MemorySettings
from .recap import RecapMemory, View


class ShotMemory(RecapMemory):
    sinks = 2

    def __init__(self, settings: MemorySettings, backbone: Backbone, grid: Grid) -> None:
        super().__init__(settings, backbone, grid)
        self._shots = [0]  # the first latent frame of each
        self._cut = False

    def scene(self, first: int) -> None:
        self._shots.append(first)
        self._share_bank(first)

    def cut(self) -> None:
        self._cut = True

    def _view(self, first: int, count: int) -> View:
        opening = 0 < first == self._shots[-1]  # a block becomes its shot's sink only once it is made
        shot, held = self._shots[-2 if opening else -1], sorted(self.layout.held())
        sink = [each for each in held if shot <= each < shot + self.sink]
        lasting = [each for each in held if each < min(self.sink, shot)]
        recent = [each for each in held if each not in sink + lasting and not self._cut]
        prior = lasting + recent[max(0, len(recent + sink + lasting) + count - self.window) :]
        self._cut = False

        seen = prior + sink
        if self.positions == "absolute":
            *times, time = map(self._absolute, [*seen, first])
        else:
            times, time = [sorted(seen).index(each) for each in seen], len(seen)
        if first in held:  # a pin's latent frame stands in for the sink
            time = self.window - count
        return View(time, prior, sink, times, 1.0 if opening else self.settings.sink_strength)

    def _absolute(self, latent_frame: int) -> int:
        return latent_frame + self.backbone.shot_gap * (bisect_right(self._shots, latent_frame) - 1)
