"""Replaying a function of many small operators as one CUDA graph, once that has been seen to work here."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

DEVICE_TYPES = {"cuda"}
failures: dict[torch.device, str] = {}


class Replayed:
    """Called like `function`, which must not write to its inputs, and reads only them and the weights of `layers`.

    The first shapes that come twice running get the graph. It holds its memory for as long as this object lives.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], layers: nn.Module) -> None:
        self._function, self._layers = function, layers
        self._weights: list[Tensor] = []  # those that the graph reads, kept in case the host moves the layers
        self._layout: object = None
        self._replay: Callable[[], None] | None = None
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        device, layout = inputs[0].device, [(x.device, x.dtype, x.shape) for x in inputs]
        if self._replay and layout == self._layout:
            for fixed, given in zip(self._inputs, inputs, strict=True):
                fixed.copy_(given)
            self._replay()
            return [output.clone() for output in self._outputs]
        outputs = self._function(*inputs)
        if not self._replay and device.type in DEVICE_TYPES and device not in failures and not torch.is_grad_enabled():
            if layout == self._layout:
                self._record(inputs, outputs)
            self._layout = layout
        return outputs

    def _record(self, inputs: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
        """All that the graph allocates, it frees. That is what cudaMallocAsync, ComfyUI's allocator, asks."""
        device, function = inputs[0].device, self._function

        def run() -> None:
            for output, result in zip(outputs, function(*fixed), strict=True):
                output.copy_(result)

        try:
            fixed, outputs = [torch.zeros_like(x) for x in inputs], [torch.empty_like(x) for x in expected]
            replay = capture(run, device)
            for target, given in zip(fixed, inputs, strict=True):
                target.copy_(given)
            replay()
            for found, wanted in zip(outputs, expected, strict=True):
                if not (found - wanted).abs().max() <= 1e-2 * wanted.abs().max():
                    raise RuntimeError("it gave a wrong result")
        except RuntimeError as error:
            failures[device] = str(error)
            log.warning("RAFT goes on without a CUDA graph on %s, which is a little slower (%.200s).", device, error)
        else:
            self._replay, self._inputs, self._outputs = replay, fixed, outputs
            self._weights = [weight.detach() for weight in self._layers.parameters()]


def capture(run: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Without `torch.cuda.graph`, which empties the allocators' caches and after an error stays on its stream."""
    current, side = torch.cuda.current_stream(device), torch.cuda.Stream(device)
    side.wait_stream(current)
    try:
        with torch.cuda.device(device), torch.cuda.stream(side):
            run()  # libraries set up a stream on first use, which cannot be captured
            try:
                return _graph(run).replay
            except RuntimeError:
                with suppress(RuntimeError):  # only a capture that ends well takes the random generator out of one
                    _graph(lambda: torch.zeros(1, device=device))
                raise
    finally:
        current.wait_stream(side)


def _graph(run: Callable[[], object]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")  # the host's other threads may ask about memory
    try:
        run()
    finally:
        graph.capture_end()
    return graph
