"""Attention back ends that keep the sink's bias, and the choice between them.

A mask rules out flash attention, so on a GPU it can be quicker to attend to the sink and to the rest apart and
merge the two by their log-sum-exps. No back end is used before it has agreed with the mask on the user's device.
"""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..devices import device_name, synchronize
from ..errors import RecapError
from ..paths import write_json
from .attention import Backend, SinkBias, attend_masked
from .kernels.layer import merge
from .skeleton import HEAD_DIM

log = logging.getLogger(__name__)

Kernel = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, ...]]  # heads first; gives the output, then the log-sum-exp


def _masked_cudnn(q: Tensor, k: Tensor, v: Tensor, bias: SinkBias | None) -> Tensor:
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION], set_priority=True):
        return attend_masked(q, k, v, bias)


def _split(kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, bias: SinkBias | None) -> Tensor:
    def part(keys: slice) -> tuple[Tensor, Tensor]:
        out, lse = kernel(q.transpose(1, 2), k[:, keys].transpose(1, 2), v[:, keys].transpose(1, 2))[:2]
        lse = lse.flatten(2)[..., : q.shape[1]]  # kernels differ in trailing axes and padding
        return out.transpose(1, 2), lse.transpose(1, 2)

    if bias is None:
        return part(slice(None))[0]
    (rest, rest_lse), (sink, sink_lse) = part(slice(-bias.keys)), part(slice(-bias.keys, None))
    return merge(rest, sink, rest_lse, sink_lse, bias.value)


def _flash(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    if q.is_cpu:
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
    return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v)


def _cudnn(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    return torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True)


def _efficient(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    return torch.ops.aten._scaled_dot_product_efficient_attention(q, k, v, None, True)


def _sage(q: Tensor, k: Tensor, v: Tensor, bias: SinkBias | None) -> Tensor:
    """Most of Sage's kernels ignore a mask. Its first version has no log-sum-exp, and smooths keys in place."""
    from sageattention import sageattn

    if bias is None:
        return sageattn(q, k, v, tensor_layout="NHD", smooth_k=False)
    return _split(partial(sageattn, tensor_layout="HND", smooth_k=False, return_lse=True), q, k, v, bias)


def _int8(q: Tensor, k: Tensor, v: Tensor, bias: SinkBias | None) -> Tensor:
    from comfy_kitchen import int8_attention

    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    return int8_attention(*heads_first, attn_mask=bias.mask if bias else None).transpose(1, 2)


EXACT: dict[str, Backend] = {
    "masked": attend_masked,
    "masked-cudnn": _masked_cudnn,
    "split-flash": partial(_split, _flash),
    "split-cudnn": partial(_split, _cudnn),
    "split-efficient": partial(_split, _efficient),
}
LOSSY: dict[str, Backend] = {"sage": _sage, "int8": _int8}
BACKENDS = EXACT | LOSSY
CHOICES = ("exact", *LOSSY)
MARGIN = 0.95  # a back end must take less than this share of the masked one's time
LOSSY_TOLERANCE = 0.1  # 8 bits cost a few hundredths on the trial; a bias that is lost or misweighted, over 0.3


class Trial:
    """A steady block's attention on random tensors, at `tokens` a latent frame, and its exact result."""

    def __init__(
        self, device: torch.device, dtype: torch.dtype, biased: bool = True, tokens: int = 1560, heads: int = 12
    ) -> None:
        draw = torch.Generator().manual_seed(0)
        q, k, v = (torch.randn(1, n * tokens, heads, HEAD_DIM, generator=draw).to(device, dtype) for n in (3, 7, 7))
        self._inputs = (q, k, v, SinkBias.of(tokens, 5, 7 * tokens, device, dtype) if biased else None)
        self._device, self._expected = device, attend_masked(*self._inputs).float()

    @torch.no_grad()
    def error(self, backend: Backend) -> float:
        return float((backend(*self._inputs) - self._expected).norm() / self._expected.norm())

    @torch.no_grad()
    def seconds(self, backend: Backend) -> float:
        return min(_time(partial(backend, *self._inputs), self._device) for _ in range(5))


def time_exact(trial: Trial, dtype: torch.dtype) -> dict[str, float]:
    """Seconds per call of each exact back end that runs here and agrees with the mask."""
    seconds = {}
    for name, backend in EXACT.items():
        try:
            error = trial.error(backend)
        except (RuntimeError, AttributeError, TypeError) as reason:
            log.debug("The attention back end %s does not run here: %s", name, reason)
            continue
        if error < max(1e-4, 2 * torch.finfo(dtype).eps):
            seconds[name] = trial.seconds(backend)
    return seconds


def lossy_fault(name: str, trial: Trial) -> str | None:
    """Why a lossy back end cannot be used here, if it cannot."""
    try:
        error = trial.error(LOSSY[name])
    except torch.OutOfMemoryError:
        raise
    except Exception as reason:  # other people's packages, which refuse by assertion too
        return f"{type(reason).__name__}: {reason}"
    return None if error < LOSSY_TOLERANCE else f"its result is off by {error:.0%}"


def _time(call: Callable[[], Tensor], device: torch.device) -> float:
    synchronize(device)
    start = time.perf_counter()
    call()
    synchronize(device)
    return time.perf_counter() - start


def settled(note: Path, measure: Callable[[], dict[str, float]]) -> str:
    """The quickest back end, measured once and then read from `note`.

    Back ends round differently, so a choice that changed from run to run would change a seed's video.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (name := json.loads(note.read_text(encoding="utf-8"))["route"]) in EXACT:
            return name
    seconds = measure()
    name = min(seconds, key=lambda each: seconds[each] * (MARGIN if each == "masked" else 1))
    with suppress(OSError):
        write_json(note, {"version": 1, "route": name, "seconds": seconds})
    return name


@cache
def choose_backend(device: torch.device, dtype: torch.dtype, choice: str = "exact", biased: bool = True) -> str:
    """The name in `BACKENDS` for one of `CHOICES`. A lossy choice that fails its trial is reported and left out."""
    if choice not in CHOICES:
        raise RecapError(f"Attention is one of {', '.join(CHOICES)}, not {choice!r}.")
    if choice in LOSSY:
        fault = lossy_fault(choice, Trial(device, dtype, biased)) if device.type == "cuda" else "it needs a GPU"
        if fault is None:
            return choice
        hint = " The reinforced sink needs SageAttention 2 or later." * (choice == "sage" and biased)
        log.warning("RECAP uses exact attention, because %s attention cannot be used (%.200s).%s", choice, fault, hint)
        return choose_backend(device, dtype)
    if device.type != "cuda":
        return "masked"
    setup = f"{device_name(device)} {dtype} {torch.__version__} {torch.backends.cudnn.version()}"
    note = Path(torch.hub.get_dir(), "recap", f"route-{hashlib.sha256(setup.encode()).hexdigest()[:16]}.json")
    return settled(note, lambda: time_exact(Trial(device, dtype), dtype))
