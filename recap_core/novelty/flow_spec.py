"""The optical flow that is asked for."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import check_choice, check_range

FLOWS = ("raft", "dis")
RAFT_ITERATIONS, MAX_FLOW_ITERATIONS = 12, 32


@dataclass(frozen=True)
class FlowSpec:
    method: str = "raft"
    weights: Path | None = None  # None: torchvision's RAFT-small
    iterations: int = RAFT_ITERATIONS

    def __post_init__(self) -> None:
        check_choice("flow method", self.method, FLOWS)
        check_range("The number of flow iterations", self.iterations, 1, MAX_FLOW_ITERATIONS)

    def absolute(self) -> "FlowSpec":
        return replace(self, weights=self.weights and self.weights.absolute())
