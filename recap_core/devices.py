"""Choosing a device and a precision, and moving data to and from it."""

import sys

import psutil
import torch
from torch import Tensor

from .errors import RecapError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def pick_device(name: str | None = None) -> torch.device:
    """The named device, checked; by default the GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise RecapError(f"The device {name!r} is not available: {str(error).splitlines()[0]}") from error


def pick_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 on a GPU that has it natively, float16 on other GPUs, float32 on a CPU."""
    if device.type == "cpu":
        return torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


def device_and_dtype(device: str | None, dtype: str | None) -> tuple[torch.device, torch.dtype]:
    found = pick_device(device)
    return found, DTYPES[dtype] if dtype else pick_dtype(found)


def total_ram() -> int:
    return psutil.virtual_memory().total


def peak_ram() -> int:
    """The most RAM that this process has held, in bytes."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def free_memory(device: torch.device) -> float:
    """Bytes that torch can still allocate on the device."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return total_ram()


def release_memory(device: torch.device) -> None:
    """Hand memory that torch has cached back to the device."""
    if device.type in ("cuda", "mps", "xpu"):
        getattr(torch, device.type).empty_cache()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to the device without waiting for the work queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def copy_to_ram(tensor: Tensor) -> Tensor:
    """A copy in RAM, where a device tensor can wait."""
    return transfer(tensor, torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda))


def transfer(source: Tensor, target: Tensor) -> Tensor:
    """Copy between a device tensor and its twin. The CPU never reads a twin, so it need not wait."""
    return target.copy_(source, non_blocking=source.is_cuda or target.is_cuda)


def synchronize(device: torch.device) -> None:
    if device.type in ("cuda", "mps", "xpu"):
        getattr(torch, device.type).synchronize()


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
