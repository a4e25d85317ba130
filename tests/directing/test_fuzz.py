"""Whatever a reader is given, it refuses it in one line, or gives something that all its users can work with."""

import json
import random
import re
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from recap_core.errors import RecapError
from recap_core.evaluate.bank import measure_bank
from recap_core.generate import generate
from recap_core.geometry import MAX_SECONDS
from recap_core.latents import load_latents
from recap_core.pins import carry_bank
from recap_core.runs import HEAD, Run
from recap_core.timeline import parse_timeline
from recap_core.trace import Trace
from recap_core.visual.painter import BankPainter
from recap_core.visual.report import describe
from tests import small_models
from tests.damage import ROUNDS, damaged_tensors
from tests.directing.test_formats import SAMPLES

WORDS = [
    *("0", "00", "7", "59", "60", "0:12", "1:02:03.5", "9" * 400, "\u0663", "\u00b2", "1e3", "nan", "s", "m", "min"),
    *(*" \t\n\n\n:.,-|[]()#\0\ufeff\uff1a\u2028", "\r\n", "cut:", "[cut]", "the ", " a fox", "狐", "<b>"),
]


def outcomes(cases, use):
    """What `use` gave for the cases that it accepted. It must accept some and refuse some."""
    accepted, refusals = [], []
    for case in cases:
        try:
            accepted.append(use(case))
        except RecapError as error:
            refusals.append(str(error))
    assert accepted and refusals and not any("\n" in refusal for refusal in refusals)
    return accepted


def rewritten(path):
    for contents in damaged_tensors(path):
        path.unlink()  # an earlier reader may still map it
        path.write_bytes(contents)
        yield path


def test_timelines():
    draw = random.Random(0)
    texts = ("".join(draw.choices(WORDS, k=draw.randrange(12))) for _ in range(200 * ROUNDS))
    for cues in outcomes(texts, parse_timeline):
        assert all(cue.text.strip() and 0 <= cue.seconds <= MAX_SECONDS for cue in cues)
        assert all(a.seconds < b.seconds and a.line < b.line for a, b in pairwise(cues))


@pytest.mark.parametrize("part", [HEAD, "block-00001.safetensors"])
def test_runs(models, tmp_path, part):
    def use(path):
        run = Run.load(path.parent)
        assert all(pin.latents.isfinite().all() for pin in carry_bank(run))
        return generate(models, run.resume())

    for result in outcomes(rewritten(Path(shutil.copytree(SAMPLES / "v1.run", tmp_path / "v.run"), part)), use):
        assert result.latents.isfinite().all() and result.trace.scores.isfinite().all()


def test_traces(tmp_path):
    for trace in outcomes(rewritten(Path(shutil.copy(SAMPLES / "v1.trace", tmp_path))), Trace.load):
        json.dumps([describe(trace), measure_bank(trace).to_json()], allow_nan=False)
        painter = BankPainter(trace)
        for frame in np.zeros((33, 16 * trace.grid.rows, 16 * trace.grid.cols, 3), np.uint8):
            painter.paint(frame)
        assert painter.mosaic().shape[1:] == (16 * trace.grid.cols, 3)


def test_no_changed_bit_passes_in_a_file_that_the_pack_wrote(tmp_path):
    path, draw = tmp_path / "t.trace", random.Random(0)
    Trace.load(SAMPLES / "v1.trace").save(path)
    whole = path.read_bytes()
    assert Trace.load(path).capacity == 4
    header = 8 + int.from_bytes(whole[:8], "little")
    capacity = re.search(rb"capacity\W+4", whole).end() - 1
    for at in (capacity, *draw.sample(range(header, len(whole)), 50)):
        path.unlink()
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(RecapError, match="no longer holds what was saved"):
            Trace.load(path)


def test_latents(tmp_path):
    def use(path):
        return small_models.request(given=load_latents(path), width=32, height=32).given

    for given in outcomes(rewritten(Path(shutil.copy(SAMPLES / "v1.latent", tmp_path))), use):
        assert given.shape == (16, 9, 4, 4) and given.isfinite().all()
