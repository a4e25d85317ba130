"""Copies between a device and RAM that run beside the computation, and that the CPU does not wait for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..devices import copy_to_ram, transfer


@dataclass(frozen=True)
class Ticket:
    """The end of some copies."""

    device: torch.device
    event: torch.cuda.Event | None = None

    def wait(self) -> None:
        """Hold back whatever is queued on the current stream from now on, until the copies are done."""
        if self.event is not None:
            torch.cuda.current_stream(self.device).wait_event(self.event)


class Lane:
    """A stream for copies, which it makes in the order given. Other devices than CUDA's copy on the spot."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def copy(self, pairs: Iterable[tuple[Tensor, Tensor]], after: Ticket | None = None, held: bool = False) -> Ticket:
        """Copy each source to its target, once `after` and all that is queued on the current stream are done.

        Both should be contiguous, and the one in RAM pinned. Either may be dropped at once, unless the caller
        promises that they are `held` until the ticket has been waited for, which lets their memory be reused sooner.
        """
        pairs = list(pairs)
        if self._stream is None:
            for source, target in pairs:
                transfer(source, target)
            return Ticket(self._device)
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            if after:
                after.wait()
            for source, target in pairs:
                transfer(source, target)
                if not held:
                    (source if source.is_cuda else target).record_stream(self._stream)
        return Ticket(self._device, self._stream.record_event())


def download(tensor: Tensor) -> Callable[[], Tensor]:
    """Start a copy to the CPU. The result gives that copy, and waits for nothing that was queued after it."""
    if not tensor.is_cuda:
        return tensor.cpu
    pinned, done = copy_to_ram(tensor), torch.cuda.current_stream(tensor.device).record_event()

    def collect() -> Tensor:
        done.synchronize()
        return pinned.clone()  # a caller may keep it for long, and pinned memory is scarce

    return collect
