"""Exact digests of tensors and of the plain values around them."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

import torch
from torch import Tensor

PLAIN = (str, bytes, int, float, type(None), PurePath, torch.dtype, torch.device)


class Opaque(TypeError):
    """A value, such as a function, whose contents cannot be told."""


def digest(*values: Any) -> str:
    """Equal only for equal values, bit for bit."""
    return hashlib.sha256(repr(_plain(values)).encode(errors="backslashreplace")).hexdigest()[:32]


def digest_all(values: Iterable[Any]) -> str:
    """For a model's gigabytes, which are read on every core."""
    with ThreadPoolExecutor() as pool:
        return digest(*pool.map(digest, values))


def _plain(value: Any) -> Any:
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, Tensor):
        return _tensor(value)
    if isinstance(value, Mapping):
        return sorted((repr(key), _plain(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(item) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value).__name__, [_plain(getattr(value, field.name)) for field in fields(value)]
    raise Opaque(type(value).__name__)


def _tensor(tensor: Tensor) -> Any:
    if hasattr(tensor, "__tensor_flatten__"):  # a quantized weight, made of plain ones
        return [_tensor(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0]]
    if tensor.is_meta:
        raise Opaque("a tensor without values")
    with torch.inference_mode():  # which is not inherited by a pool's threads
        plain = tensor.as_subclass(Tensor).detach().cpu()
        contents = plain.flatten().contiguous().view(torch.uint8).numpy()
    return plain.dtype, tuple(plain.shape), hashlib.sha256(contents.data).digest()
