"""What each block sees, read back from a real cache whose values name their latent frames."""

import random

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.memory import MemorySettings
from recap_core.memory.policy import BASELINE
from recap_core.model.cache import KVCache
from recap_core.model.skeleton import WanShape
from recap_core.presets import LONGLIVE_2
from recap_core.spec.video import VideoSpec
from tests import golden_cases as golden


def seen(blocks, scenes=(), cuts=(), settings=BASELINE):
    """For each block: the time at which it attends to each latent frame, and those that are reinforced."""
    memory = VideoSpec(LONGLIVE_2, 1, 32, 32, memory=settings).start_memory()
    cache = KVCache(WanShape(dim=128, layers=1), memory.grid, memory.capacity, golden.CPU, torch.float32)
    keys = torch.tensor([1.0, 0.0]).repeat(1, 8, 1, 64)
    for block in range(blocks):
        if block in scenes:
            memory.scene(8 * block)
        if block in cuts:
            memory.cut()
        memory.recall(cache, 8 * block, 8)
        cache.write(0, keys.clone(), keys.clone(), torch.arange(8.0 * block, 8 * block + 8).view(1, 8, 1, 1) + 0 * keys)
        kv = cache.layers[0]
        names = kv.values[: cache.in_sight, 0, 0].long().tolist()
        slowest = kv.keys[: cache.in_sight, 0, 42:44].double()
        times = (slowest[:, 1].atan2(slowest[:, 0]) * 10000 ** (42 / 44)).round().long().tolist()
        yield dict(zip(names, times, strict=True)), names[-cache.bias.keys :] if cache.bias else []


def blocks_of(latent_frames):
    return sorted({latent_frame // 8 for latent_frame in latent_frames})


@pytest.mark.parametrize("seed", range(5))
def test_the_window_and_its_times_follow_the_authors_rules_at_any_length(seed):
    blocks = 140 if seed == 0 else 20  # their first shot fails after 128 blocks
    scenes = set(random.Random(seed).sample(range(1, blocks), 2 * seed))
    window, shot_sink = [], None
    for block, (times, _) in enumerate(seen(blocks, scenes)):
        if len(window) == 4:
            window.remove(next(each for each in window if each not in (0, shot_sink)))
        window.append(block)
        shots = {each: sum(scene <= each for scene in scenes) for each in window}
        assert times == {8 * each + at: 8 * (each + shots[each]) + at for each in window for at in range(8)}
        shot_sink = block if block in scenes else shot_sink


def test_only_the_sink_of_the_shot_in_hand_is_reinforced():
    views = seen(8, {3, 6}, settings=MemorySettings(bank_frames=0))
    assert [blocks_of(reinforced) for _, reinforced in views] == [[], [0], [0], [], [3], [3], [], [6]]


def test_a_cut_forgets_all_but_the_sinks():
    assert [blocks_of(times) for times, _ in seen(8, {2}, {5})][4:] == [
        [0, 2, 3, 4],
        [0, 2, 5],
        [0, 2, 5, 6],
        [0, 2, 6, 7],
    ]


def test_window_positions_number_what_is_seen_in_order():
    for times, _ in seen(9, {3, 6}, settings=MemorySettings(sink_strength=1, bank_frames=0, positions="window")):
        assert [times[latent_frame] for latent_frame in sorted(times)] == list(range(len(times)))


def test_the_window_must_have_room_for_a_shots_sink():
    with pytest.raises(RecapError, match=r"2 sinks of 8\. Use at least 24"):
        VideoSpec(LONGLIVE_2, memory=MemorySettings(window=16))
