import os
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from recap_core.dino import DINO_REPO, FILES, load_dino
from recap_core.novelty.flow import RAFT_FILE

# The models are tiny, so more threads only wait for each other. Commands that a test starts must round alike.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

# These start ComfyUI and take many minutes, so they run only when named: pytest tests/host tests/browser
collect_ignore = ["host", "browser"]


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def raft_weights():
    path = Path(os.environ.get("RECAP_RAFT_WEIGHTS") or Path(torch.hub.get_dir(), "checkpoints", RAFT_FILE))
    if not path.is_file():
        pytest.skip("RAFT-small weights are not in torchvision's cache, and RECAP_RAFT_WEIGHTS names none")
    return path


@pytest.fixture(scope="session")
def published_dino():
    """Only a hub out of reach is a reason to skip, so the files are fetched without our code."""
    try:
        for name in FILES:
            hf_hub_download(DINO_REPO, name)
    except LocalEntryNotFoundError:
        pytest.skip(f"{DINO_REPO} is not in the hub's cache, and the hub is out of reach")
    return load_dino()


@pytest.fixture(scope="session")
def clips():
    folder = Path(os.environ.get("RECAP_CLIPS", ""))
    if not (folder / "bunny.mp4").is_file():
        pytest.skip("RECAP_CLIPS does not name a folder with bunny.mp4 and walkers.mp4")
    return folder
