"""Pairing a plain torch function with a Triton twin that has to earn its place on the user's device.

The plain function is the definition. It is also what runs on a CPU, on MPS, under autograd and without Triton.
"""

import logging
from collections.abc import Callable, Hashable
from functools import cached_property, update_wrapper
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")
Shrink = Callable[..., tuple[Any, ...]]

DEVICE_TYPES = {"cuda"}  # ROCm goes by this name too
failures: dict[torch.device, str] = {}  # one failure stops every twin on that device


class Twin(Generic[P, R]):
    """Called like `plain`, with positional arguments. Either function may write into its arguments.

    Before the twin first sees arguments of some layout, both functions get random ones of that layout, and must
    agree on what they return and on what they leave in them.
    """

    def __init__(self, plain: Callable[P, R], module: str, shrink: Shrink | None) -> None:
        update_wrapper(self, plain)
        self.plain, self._module, self._shrink = plain, module, shrink
        self.trusted: set[Hashable] = set()

    @cached_property
    def fast(self) -> Callable[P, R]:
        return getattr(import_module(self._module, self.plain.__globals__["__package__"]), self.plain.__name__)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        device = _device(args)
        if kwargs or device.type not in DEVICE_TYPES or device in failures or torch.is_grad_enabled():
            return self.plain(*args, **kwargs)
        with torch.cuda.device(device.index if device.type == "cuda" else -1):  # Triton launches on the current one
            if (layout := (device, _layout(args))) not in self.trusted:
                if not self._passes(args, device):
                    return self.plain(*args, **kwargs)
                self.trusted.add(layout)
            return self.fast(*args, **kwargs)

    def error(self, *args: Any) -> float:
        """How far the twin is from `plain` on random arguments like these, as a share of what rounding explains."""
        results = []
        functions: tuple[Callable[..., R], ...] = (self.plain, self.fast)
        for function in functions:
            drawn = _random_like(args)
            results.append([leaf for leaf in tree_leaves((function(*drawn), drawn)) if isinstance(leaf, Tensor)])
        rounding = max(torch.finfo(leaf.dtype).eps for leaf in results[0] if leaf.is_floating_point())
        errors = [_distance(expected, found) for expected, found in zip(*results, strict=True)]
        return float(torch.stack(errors).max()) / max(1e-5, 4 * rounding)

    def _passes(self, args: tuple[Any, ...], device: torch.device) -> bool:
        try:
            if self.error(*(self._shrink(*args) if self._shrink else args)) < 1:
                return True
            failures[device] = f"{self.plain.__name__} gave a wrong result"
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton, its C compiler and the driver each fail in ways of their own
            failures[device] = f"{type(error).__name__}: {error}"
        log.warning(
            "RECAP's Triton kernels cannot be used on %s, so it goes on in plain torch, which is somewhat slower "
            "(%.200s).",
            device,
            failures[device],
        )
        return False


def twinned(module: str, shrink: Shrink | None = None) -> Callable[[Callable[P, R]], Twin[P, R]]:
    """Pair the decorated function with its namesake in `module`, a name relative to its package.

    The trial holds two copies of the arguments. `shrink` maps large ones to smaller ones for the same kernel.
    """
    return lambda plain: Twin(plain, module, shrink)


def _device(args: tuple[Any, ...]) -> torch.device:
    for value in args:
        if isinstance(value, Tensor):
            return value.device
    return next(leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor)).device


def _layout(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride()
    if isinstance(value, tuple | list):
        return tuple(map(_layout, value))
    return float if isinstance(value, float) else value


def _random_like(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The same on every call. Real arguments could be all zeros, or NaN, and so prove nothing."""
    generator = torch.Generator(_device(args)).manual_seed(0)

    def draw(like: Tensor) -> Tensor:
        if not like.is_floating_point() or not like.numel():
            return like.clone()
        span = 1 + sum((size - 1) * stride for size, stride in zip(like.shape, like.stride(), strict=True))
        return like.new_empty(span).normal_(generator=generator).as_strided(like.shape, like.stride())

    return tree_map_only(Tensor, draw, args)


def _distance(expected: Tensor, found: Tensor) -> Tensor:
    """The largest difference over the largest value, so that one wrong element shows."""
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        raise TypeError(f"the twin gave {found.dtype} {found.shape} for {expected.dtype} {expected.shape}")
    if not expected.numel():
        return torch.zeros((), device=expected.device)
    if not expected.is_floating_point():
        expected, found = expected.float(), found.float()
    return (expected - found).abs_().max().float() / expected.abs().max().float().clamp_min(1e-30)
