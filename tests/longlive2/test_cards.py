"""1280x704 on a consumer card, on tensors without data. `benchmarks/longlive2.py` counts more cards."""

import torch

from recap_core.bench.count import count_block
from recap_core.request import Tuning
from recap_core.sampling.fit import Needs, fit
from tests.longlive2.real_size import TAKEN, RealSize


def test_24_gb_hold_the_exact_weights_and_the_whole_decoder():
    models = RealSize().models(torch.device("meta"), torch.bfloat16)
    weights = sum(weight.nbytes for part in (models.transformer.net, models.decoder) for weight in part.parameters())
    needs, free = Needs.of(models, RealSize().request().video), 24e9 - TAKEN - weights
    plan = fit(needs, free, Tuning())
    assert needs.on_device(plan) + needs.reserve <= free and not plan.decoder.ram


def test_16_gb_hold_a_steady_block_with_fp8_and_leave_room_for_the_allocator():
    assert count_block(RealSize(fp8=True), card_bytes=16e9 - TAKEN).peak_bytes < 12e9
