"""The host's VAE, upscale and interpolation models, and optical flow, as an export takes them."""

from collections.abc import Iterator, Sequence
from typing import Any

import comfy.model_management as management
import comfy.utils
from comfy.ldm.common_dit import pad_to_patch_size
from comfy_extras.nodes_upscale_model import ImageUpscaleWithModel
from torch import Tensor

from ...recap_core.chain.interpolate import FlowInterpolation
from ...recap_core.chain.models import decoded
from ...recap_core.chain.rates import Interpolator
from ...recap_core.chain.source import Source
from ...recap_core.chain.upscale import Upscaler, check_rgb
from ...recap_core.runs import Run
from ...recap_core.vae.parking import parkings
from .flow import open_flow
from .helpers import helper_patcher, load_helpers
from .progress import check_cancelled
from .vaes import host_decoder

FLOW_MEMORY = 2**31  # RAFT on one pair at the flow's largest size, and the look-ups


def decoded_run(run: Run, vae: Any) -> Source:
    patcher = helper_patcher(decoder := host_decoder(vae))
    needs = parkings(decoder, run.video.grid.latent_size, 1)[0]
    return decoded(run, decoder, lambda: load_helpers([patcher], needs.kept + needs.work))


def host_upscaler(model: Any) -> Upscaler:
    def run(images: Tensor) -> Tensor:
        hook = comfy.utils.PROGRESS_BAR_HOOK
        comfy.utils.set_progress_bar_global_hook(check_cancelled)  # its progress bar would overwrite ours
        try:
            return ImageUpscaleWithModel.execute(model, images)[0].cpu()
        finally:
            comfy.utils.set_progress_bar_global_hook(hook)

    check_rgb(model)
    return Upscaler(run, model.scale)


def flow_interpolator(**settings: Any) -> Interpolator:
    def run(first: Tensor, second: Tensor, times: Sequence[float]) -> Iterator[Tensor]:
        load_helpers(patchers, FLOW_MEMORY)  # each time, because an upscaler may have pushed them out
        return FlowInterpolation(flow, management.get_torch_device())(first, second, times)

    flow, patchers = open_flow(**settings)
    return run


class ModelInterpolator:
    """RIFE or FILM at any moment between two frames. The host's own node offers only whole multiples."""

    def __init__(self, patcher: Any) -> None:
        self._patcher = patcher
        self._last: tuple[Tensor, Tensor, Any] | None = None  # a pair's second frame is the next pair's first

    def __call__(self, first: Tensor, second: Tensor, times: Sequence[float]) -> Iterator[Tensor]:
        model, (height, width) = self._patcher.model, first.shape[:2]
        working = model.memory_used_forward(first[None].shape, self._patcher.model_dtype())
        management.load_models_gpu([self._patcher], memory_required=working)
        before = self._last if self._last and self._last[0] is first else self._prepare(first)
        after = self._last = self._prepare(second)
        pair, cache = (before[1], after[1]), {"img0": before[2], "img1": after[2]}
        if hasattr(model, "forward_multi_timestep"):  # FILM's flow serves every moment
            made = model.forward_multi_timestep(*pair, list(times), cache=cache)
        else:
            made = (model(*pair, timestep=time, cache=cache)[0] for time in times)
        for image in made:
            yield image[:, :height, :width].movedim(0, -1).float().clamp(0, 1).cpu()

    def _prepare(self, frame: Tensor) -> tuple[Tensor, Tensor, Any]:
        image = frame[None].movedim(-1, 1).to(self._patcher.load_device, self._patcher.model_dtype())
        align = getattr(self._patcher.model, "pad_align", 1)
        image = pad_to_patch_size(image, (align, align), "reflect" if min(frame.shape[:2]) >= align else "replicate")
        return frame, image, self._patcher.model.extract_features(image)
