"""Optical flow: torchvision's RAFT, or OpenCV's DIS, which needs no weights."""

from collections.abc import Callable
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import RecapError, opencv
from ..files import check_finite, check_weights, read_tensors
from ..hub import PATIENCE
from ..paths import atomic
from .raft import Raft, padded

Flow = Callable[[Tensor, Tensor], Tensor]
"""From two `[n, 3, h, w]` batches in 0..1: `[n, 2, h, w]`, the (x, y) step of each pixel of the first."""

RAFT_FILE = "raft_small_C_T_V1-ad48884c.pth"
RAFT_URL = f"https://download.pytorch.org/models/{RAFT_FILE}"


def both_ways(flow: Flow) -> Callable[[Tensor], tuple[Tensor, ...]]:
    """For one video: from `n + 1` frames in a row, each one's flow back to the one before, and that one's forth."""
    if isinstance(flow, Raft):
        return flow.both_ways()
    return lambda x: flow(torch.cat([x[1:], x[:-1]]), torch.cat([x[:-1], x[1:]])).float().chunk(2)


def dis(source: Tensor, target: Tensor) -> Tensor:
    cv2 = opencv()
    estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def grey(batch: Tensor) -> list[np.ndarray]:
        frames = padded(batch, least=32, multiple=1).movedim(1, -1).float().contiguous().cpu()
        return [cv2.cvtColor(cv2.convertScaleAbs(frame, alpha=255), cv2.COLOR_RGB2GRAY) for frame in frames.numpy()]

    flows = np.stack([estimator.calc(a, b, None) for a, b in zip(grey(source), grey(target), strict=True)])
    return torch.from_numpy(flows).movedim(-1, 1)[..., : source.shape[-2], : source.shape[-1]].to(source.device)


def load_raft(path: Path) -> nn.Module:
    """RAFT-small or RAFT-large, on the CPU, from weights in torchvision's layout."""
    from torchvision.models.optical_flow import raft_large, raft_small

    weights = read_tensors(path)
    if any("fnet." in key for key in weights):
        raise RecapError(f"{path.name} has the RAFT authors' tensor names. Use torchvision's port: {RAFT_URL}")
    model = raft_large() if any(key.startswith("mask_predictor.") for key in weights) else raft_small()
    wanted = model.state_dict()
    check_weights(weights, wanted, path.name, "RAFT optical-flow model")
    check_finite((weights[key] for key in wanted), path.name)  # or no patch would ever be new
    model.load_state_dict({key: weights[key] for key in wanted})
    return model.eval().requires_grad_(False)


def fetch_raft(folder: Path | None = None, url: str = RAFT_URL) -> Path:
    """The default weights in `folder` (torchvision's cache unless given), downloaded if they are absent."""
    folder = folder or Path(torch.hub.get_dir(), "checkpoints")
    path = folder / RAFT_FILE
    if not path.is_file():
        try:
            with urlopen(url, timeout=PATIENCE) as reply:
                weights = reply.read()
            if not sha256(weights).hexdigest().startswith(path.stem.rpartition("-")[2]):
                raise ValueError("what came has the wrong hash")
            with atomic(path) as scratch:
                scratch.write_bytes(weights)
        except (OSError, HTTPException, ValueError) as error:
            raise RecapError(
                f"RAFT's weights could not be downloaded ({error}). Save {url} as {path}, "
                "or choose the flow method 'dis', which needs no download."
            ) from error
    return path
