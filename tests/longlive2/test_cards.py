"""The memory plan for 1280x704 on a consumer card. `benchmarks/longlive2.py` counts the rollout itself."""

import pytest
import torch

from recap_core.request import Tuning
from recap_core.sampling.fit import Needs, fit
from tests.longlive2.real_size import TAKEN, RealSize


@pytest.mark.parametrize(("card", "fp8"), [(24e9, False), (16e9, True)])
def test_it_fits_with_room_for_the_allocator(card, fp8):
    workload = RealSize(fp8=fp8)
    models = workload.models(torch.device("meta"), torch.bfloat16)
    parts = (models.transformer.net, models.decoder)
    weights = sum(tensor.nbytes for part in parts for tensor in (*part.parameters(), *part.buffers()))
    needs, free = Needs.of(models, workload.request().video), card - TAKEN - weights
    plan = fit(needs, free, Tuning())
    assert needs.on_device(plan) + needs.reserve <= free
    assert needs.in_ram(plan) < 16e9
