"""Small helper models, such as RAFT and DINOv2, under the host's memory management."""

from collections.abc import Sequence
from typing import Any, TypeVar

import comfy.model_management
import comfy.model_patcher
from torch import nn

Model = TypeVar("Model")


def helper_patcher(module: nn.Module) -> Any:
    management = comfy.model_management
    return comfy.model_patcher.ModelPatcher(module, management.get_torch_device(), management.unet_offload_device())


def load_helpers(patchers: Sequence[Any], working_bytes: int = 0) -> None:
    """Put them on the device whole: they are plain modules, which cannot run half offloaded."""
    if patchers:
        comfy.model_management.load_models_gpu(list(patchers), memory_required=working_bytes, force_full_load=True)


class Helpers(list[Any]):
    """The patchers of the models that have been opened."""

    def adopt(self, opened: tuple[Model, tuple[Any, ...]]) -> Model:
        """Take what `open_flow` or `open_dino` gives, and pass the model on."""
        self.extend(opened[1])
        return opened[0]
