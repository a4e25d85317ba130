"""Counting a block's work without doing it: the real rollout, run on tensors that have no data.

Attention, norms, linear layers and convolutions count as one fused kernel each. Kernel workspaces and
the allocator's rounding are not seen.
"""

import math
import weakref
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..request import Tuning
from ..rollout import rollout
from .workload import Workload

aten = torch.ops.aten


@dataclass(frozen=True)
class Counts:
    """Of one block in the steady state, by stage."""

    flops: Counter[str]
    calls: Counter[str]  # operators that do work on the device
    waits: Counter[str]  # times that the CPU reads from the device, and so must wait for it
    moved: Counter[str]  # bytes over the bus, in both directions
    weight_bytes: int
    peak_bytes: int  # weights included


def count_block(
    workload: Workload, tuning: Tuning | None = None, lossy: bool = False, card_bytes: float = math.inf
) -> Counts:
    """`card_bytes` is the device memory that is free before the weights are loaded."""
    with _Counter() as counter:
        models = workload.models(torch.device("meta"), torch.bfloat16, lossy)
        weight_bytes = counter.peak = counter.live
        tuning = replace(tuning or Tuning(), free_bytes=card_bytes - weight_bytes)
        blocks = rollout(models, request := workload.request(), tuning, counter.begin)
        list(islice(blocks, request.backbone.window // request.backbone.block - 1))
        for tally in (counter.flops, counter.calls, counter.waits, counter.moved):
            tally.clear()
        list(islice(blocks, 1))
    return Counts(counter.flops, counter.calls, counter.waits, counter.moved, weight_bytes, counter.peak)


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.flops: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.waits: Counter[str] = Counter()
        self.moved: Counter[str] = Counter()
        self.live = self.peak = 0
        self._stage = ""
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()

    def begin(self, stage: str) -> None:
        self._stage = stage

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op, kwargs = func.overloadpacket, kwargs or {}
        if op is aten.copy_ and isinstance(args[1], Tensor) and args[0].is_meta != args[1].is_meta:
            self.moved[self._stage] += args[0].nbytes
            return args[0]  # between the device and RAM, where the CPU does not read it
        if op in (aten.to, aten._to_copy) and args[0].is_meta and torch.device("cpu") in (*args[1:], *kwargs.values()):
            self.waits[self._stage] += 1
            self.moved[self._stage] += args[0].nbytes
            return torch.ones((), dtype=args[0].dtype).expand(args[0].shape)  # finite, and every patch is new
        if op in (aten.item, aten.is_nonzero, aten._local_scalar_dense) and args[0].is_meta:
            self.waits[self._stage] += 1
            return True
        out = torch.empty_like(args[0]) if op is aten.scaled_dot_product_attention else func(*args, **kwargs)

        outputs = [leaf for leaf in tree_leaves(out) if isinstance(leaf, Tensor) and leaf.is_meta]
        if op in (aten.to, aten._to_copy) and outputs and args[0].is_cpu:
            self.moved[self._stage] += outputs[0].nbytes
        if sum(map(self._track, outputs)) or (outputs and func._schema.is_mutable):
            self.calls[self._stage] += 1
            self.flops[self._stage] += _flops(op, args, outputs[0])
        return out

    def _track(self, tensor: Tensor) -> bool:
        storage = tensor.untyped_storage()
        if storage in self._storages:
            return False
        self._storages.add(storage)
        self._add(storage.nbytes())
        weakref.finalize(storage, self._add, -storage.nbytes())
        return True

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def _flops(op: Any, args: Any, out: Tensor) -> int:
    if op in (aten.linear, aten.conv2d, aten.conv3d):
        return 2 * out.numel() * args[1].shape[1:].numel()
    if op is aten.matmul:
        return 2 * out.numel() * args[0].shape[-1]
    if op is aten.scaled_dot_product_attention:
        return 4 * out.numel() * args[1].shape[-2]
    return 0
