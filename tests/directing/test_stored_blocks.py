"""Blocks that pass their checksum and are still unusable, as in a stranger's run, and blocks that have gone."""

import shutil
from dataclasses import replace

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.files.blocks import block_path
from recap_core.generate import generate
from recap_core.journal import Journal
from recap_core.runs import Run
from tests.directing.test_reuse import small

SPOILT = {
    "no video": lambda block: {"clip": block.clip._replace(data=b"junk")},
    "an empty video": lambda block: {"clip": block.clip._replace(data=block.clip.data[:32])},
    "too few frames": lambda block: {"clip": block.clip._replace(frames=12)},
    "attention": lambda block: {"attention": torch.ones(7)},
    "no state": lambda block: {"carried": {}},
    "another size's state": lambda block: {"carried": block.carried | {"recent": torch.ones(3, 2, 5, 5)}},
}


@pytest.fixture(scope="module")
def whole(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with Journal(folder / "a", keep=True) as journal:
        generate(models, small(pictures=9), folder / "a.mp4", journal=journal)
    return journal.folder


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
def test_a_part_that_does_not_fit_is_called_damage(models, whole, tmp_path, spoil):
    folder, block = shutil.copytree(whole, tmp_path / "a.run"), Run.load(whole).kept[0].read()
    replace(block, **spoil(block)).write(block_path(folder, 0))
    with pytest.raises(RecapError, match="damaged"):
        generate(models, Run.load(folder).resume(pictures=21), tmp_path / "b.mp4")


def test_saving_a_run_whose_files_have_gone_says_so(whole, tmp_path):
    run = Run.load(shutil.copytree(whole, tmp_path / "a.run"))
    shutil.rmtree(tmp_path / "a.run")
    with pytest.raises(RecapError, match="has gone from"):
        run.save(tmp_path / "b.run")
