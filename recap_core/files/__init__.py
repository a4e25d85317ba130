"""Reading other people's tensor files safely, and writing our own."""

import json
import pickle
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..errors import RecapError, is_out_of_memory
from ..paths import atomic

DAMAGE = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError)
"""What picking apart the contents of a damaged file raises."""


def read_tensors(path: Path) -> dict[str, Any]:
    """The contents of a safetensors or torch file, on the CPU. Code in a pickle never runs."""
    if not path.is_file():
        raise RecapError(f"There is no file at {path}.")
    with path.open("rb") as file:
        start = file.read(256)
    try:
        if start[8:9] == b"{":  # safetensors: the header's length, then its JSON
            return safetensors.torch.load_file(path)
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # an unpickler fed arbitrary bytes raises nearly anything
        raise RecapError(f"{path.name} cannot be read: {_diagnose(start.lstrip().lower(), error)}") from error
    if not isinstance(contents, dict):
        raise RecapError(f"{path.name} holds a {type(contents).__name__}, not named tensors.")
    return contents


def _diagnose(start: bytes, error: Exception) -> str:
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Download the file itself."
    if start.startswith((b"<!doctype", b"<html")):
        return "it is a web page. Use the page's download link to get the file itself."
    if start.startswith(b"gguf"):
        return "it is a GGUF file. Open it with the ComfyUI-GGUF loader."
    if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
        return "it holds Python objects besides tensors, which could run code. Use a safetensors copy."
    if start.startswith(b"\x80") and "zipfile format" in str(error):
        return "it is in the format of PyTorch 1.5, which this PyTorch cannot open safely. Use a safetensors copy."
    return "it is incomplete, damaged or not a tensor file. Download it again."


def read_tensor(path: Path, key: str) -> Tensor:
    tensors = read_tensors(path)
    if not isinstance(tensors.get(key), Tensor):
        raise RecapError(f"{path.name} has no tensor named {key}.")
    return tensors[key]


def write_tensors(path: Path, tensors: Mapping[str, Tensor], kind: str, version: int, **facts: Any) -> None:
    """Store tensors, and `facts` as JSON, under a format name and version."""
    header = {"recap": json.dumps({"format": kind, "version": version, "crc32": _crc(tensors, facts), **facts})}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save({k: v.contiguous() for k, v in tensors.items()}, header))


def read_stored(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and facts that `write_tensors` stored, in `version` of the format or an earlier one."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["recap"])
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        found, newer = facts.pop("format"), facts.pop("version") > version
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RecapError(f"{path.name} is damaged or is not a {kind} file.") from error
    if found != kind:
        raise RecapError(f"{path.name} is a {found} file, not a {kind} file.")
    if newer:
        raise RecapError(f"{path.name} was written by a newer RECAP-Forcing. Update to open it.")
    if "crc32" in facts and facts.pop("crc32") != _crc(tensors, facts):
        raise RecapError(f"{path.name} is damaged: it no longer holds what was saved. Copy it again.")
    return tensors, facts


def read_facts(path: Path) -> dict[str, Any]:
    """Those alone, quickly and unchecked."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return dict(json.loads(file.metadata()["recap"]))
    except (safetensors.SafetensorError, *DAMAGE) as error:
        raise RecapError(f"{path.name} is damaged.") from error


@contextmanager
def damage_named(message: str) -> Iterator[None]:
    """Around picking a file apart. Running out of memory says nothing about the file."""
    try:
        yield
    except DAMAGE as error:
        if is_out_of_memory(error):
            raise
        raise RecapError(message) from error


def _crc(tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> int:
    crc = zlib.crc32(json.dumps(facts, sort_keys=True).encode())
    for key in sorted(tensors):
        crc = zlib.crc32(tensors[key].cpu().contiguous().flatten().view(torch.uint8).numpy().data, crc)
    return crc


def check_tensor(tensor: Tensor, dtype: torch.dtype, *shape: int) -> None:
    """For readers of our formats: a ValueError unless a tensor is finite, of this shape, and of this kind of type."""
    alike = tensor.is_floating_point() if dtype.is_floating_point else tensor.dtype == dtype
    if not alike or tensor.shape != shape or not tensor.isfinite().all():
        raise ValueError(f"a {list(tensor.shape)} {tensor.dtype} is no finite {list(shape)} {dtype}")


def check_weights(found: Mapping[str, Any], wanted: Mapping[str, Tensor], name: str, what: str) -> None:
    """Refuse weights that lack a tensor of `wanted`, or hold it in another shape."""
    missing = [key for key in wanted if not isinstance(found.get(key), Tensor)]
    if missing:
        raise RecapError(
            f"{name} is not a complete {what}: it lacks {missing[0]}"
            + (f" and {len(missing) - 1} more tensors." if missing[1:] else ".")
        )
    for key, tensor in wanted.items():
        if found[key].shape != tensor.shape:
            raise RecapError(f"{name} is not a {what}: {key} is {list(found[key].shape)}, not {list(tensor.shape)}.")


def check_finite(weights: Iterable[Tensor], name: str) -> None:
    if not all(weight.isfinite().all() for weight in weights):
        raise RecapError(f"{name} holds NaN or infinity. Download it again.")
