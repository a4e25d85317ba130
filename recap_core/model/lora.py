"""LoRA and DoRA files in the PEFT, diffusers, ComfyUI, kohya and Wan-Fun layouts, brought to one form and merged."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import RecapError
from ..presets import Backbone
from .alpha import Scaling, read_scaling
from .layouts import choose_copy, label, read_flat, wan_name
from .published import letters

ADAPTER = r"(?:\.\w+)?"  # PEFT can put the adapter's name, such as "default", in each key
ROLES = {
    "down": rf"lora[._](?:A|down){ADAPTER}\.weight|lora_A",
    "up": rf"lora[._](?:B|up){ADAPTER}\.weight|lora_B",
    "up_bias": rf"lora_B{ADAPTER}\.bias",
    "magnitude": rf"dora_scale|magnitude|lora_magnitude_vector{ADAPTER}(?:\.weight)?",
    "alpha": "alpha",
    "weight": "diff",
    "bias": "diff_b",
    "modulation": "diff_m",
}
KEY = re.compile(
    r"(?P<copy>(?:[^.]*\.)*?)(?:(?:base_model|model|diffusion_model|transformer)\.)*"
    r"(?:(?:lora_unet|lora_transformer|lycoris)_+)?"
    r"(?P<layer>(?:blocks|head|proj_out|condition_embedder|time_projection|(?:patch|text|time)_embedding).*?)"
    rf"\.(?:{'|'.join(f'(?P<{role}>{pattern})' for role, pattern in ROLES.items())})"
)
TEXT_ENCODER = re.compile(r"^(lora_te|text_encoder|te\d?\.)|encoder[._]block[._]")
OTHER_KINDS = {
    "is a LoKr": re.compile(r"\.lokr_"),
    "is a LoHa": re.compile(r"\.hada_"),
    "is an OFT adapter": re.compile(r"\.oft_"),
    "is a LoRA with Tucker factors": re.compile(r"\.lora_mid\."),
    "is a LoRA that changes the text encoder": TEXT_ENCODER,
}
OWN_RANK = 256  # of LongLive's

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delta:
    """A change to one tensor: `scale * up @ down`, or `scale * up` where there is no `down`.

    A DoRA's `magnitude` then sets the length of each row, or of each column if it is shaped like one row.
    """

    up: Tensor
    down: Tensor | None = None
    scale: float = 1.0
    magnitude: Tensor | None = None

    def fits(self, weight: Tensor) -> bool:
        if self.down is None:
            return self.up.squeeze().shape == weight.squeeze().shape
        rows, rank, columns = len(weight), len(self.down), weight[0].numel()
        factors = self.up.flatten(1).shape == (rows, rank) and self.down[0].numel() == columns
        return factors and (self.magnitude is None or self.magnitude.numel() == (columns, rows)[self._by_row])

    def applied_to(self, weight: Tensor) -> Tensor:
        change = self.up.float() if self.down is None else self.up.float().flatten(1) @ self.down.float().flatten(1)
        weight = weight.float() + self.scale * change.reshape(weight.shape)
        if self.magnitude is None:
            return weight
        lengths = weight.flatten(1).norm(dim=int(self._by_row), keepdim=True).clamp_min(1e-12)
        return (weight.flatten(1) * (self.magnitude.reshape(lengths.shape) / lengths)).view_as(weight)

    @property
    def _by_row(self) -> bool:
        return self.magnitude is not None and self.magnitude.shape[:1] == self.up.shape[:1]


def merge(weight: Tensor, deltas: Iterable[Delta]) -> Tensor:
    for delta in deltas:
        weight = delta.applied_to(weight)
    return weight


def read_lora(path: Path, weights: Mapping[str, Tensor]) -> dict[str, list[Delta]]:
    """The changes that a LoRA makes to each tensor of `weights`. All of it acts, or it is refused."""
    contents = read_flat(path)
    scaling = read_scaling(path, contents)
    layers = {key.rpartition(".")[0].replace(".", "_"): key.rpartition(".")[0] for key in weights}
    deltas: dict[str, list[Delta]] = {}
    for name, part in _parts(contents, path.name).items():
        if not (layer := layers.get(wan_name(name).replace(".", "_"))):
            raise RecapError(f"{path.name} was made for another model: the backbone has no {name}.")
        if ("up" in part) != ("down" in part) or ("up" not in part and part.keys() & {"magnitude", "up_bias"}):
            raise RecapError(f"{path.name} holds only half of the LoRA for {layer}.")
        for leaf, delta in _deltas(name, part, scaling):
            if (key := f"{layer}.{leaf}") not in weights or not delta.fits(weights[key]):
                raise RecapError(f"{path.name} was made for a model of another size: it does not fit {key}.")
            deltas.setdefault(key, []).append(delta)
    if not any(d.magnitude is not None or (d.scale and d.up.float().any()) for each in deltas.values() for d in each):
        raise RecapError(f"{path.name} is a LoRA that changes nothing: its factors or its alpha are zero.")
    return deltas


def _parts(contents: Mapping[str, Any], name: str) -> dict[str, dict[str, Tensor]]:
    """The generator's tensors by layer, as the file names it, and by role."""
    matches = {key: KEY.fullmatch(key) for key, value in contents.items() if isinstance(value, Tensor)}
    for kind, mark in OTHER_KINDS.items():
        if any(map(mark.search, matches)):
            raise RecapError(f"{name} {kind}. Only ComfyUI's own Load LoRA node applies that kind.")
    if not (copies := dict.fromkeys(match["copy"] for match in matches.values() if match)):
        raise RecapError(f"{name} matches no layer of the backbone. Use a LoRA made for this Wan model.")
    copy = choose_copy(copies, "generator", name)
    if len(copies) > 1:
        log.info("Took the LoRA %s from %s.", label(copy), name)
    parts: dict[str, dict[str, Tensor]] = {}
    for key, match in matches.items():
        if match and match["copy"] == copy:
            part, role = parts.setdefault(match["layer"], {}), str(match.lastgroup)
            if role in part:
                raise RecapError(f"{name} holds several LoRAs for {match['layer']}. Save one in a file of its own.")
            part[role] = contents[key]
        elif not match and key.startswith(copy) and re.search(r"lora[._]|\.diff", key):
            raise RecapError(f"{name} is for another model or in an unknown layout: the backbone has no {key}.")
    return parts


def _deltas(name: str, part: Mapping[str, Tensor], scaling: Scaling) -> Iterable[tuple[str, Delta]]:
    if "up" in part:
        rank = len(part["down"])
        scale = float(part["alpha"]) / rank if "alpha" in part else scaling.of(name, rank)
        yield "weight", Delta(part["up"], part["down"], scale, part.get("magnitude"))
        if "up_bias" in part:
            yield "bias", Delta(part["up_bias"], scale=scale)
    yield from ((leaf, Delta(part[leaf])) for leaf in ("weight", "bias", "modulation") if leaf in part)


def is_own_lora(path: Path, backbone: Backbone) -> bool:
    """Whether a file is the backbone's own LoRA, as published, renamed or repackaged, and not a style to add to it.

    It is if its trainer's entry says so, or if it has two of the published file's name, rank and layout.
    """
    if not backbone.lora:
        return False
    matches = ((KEY.fullmatch(key), value) for key, value in read_flat(path).items() if isinstance(value, Tensor))
    downs = {match.string: value for match, value in matches if match and match["down"]}
    signs = (
        letters(path) == letters(Path(backbone.lora.name)) or letters(Path(backbone.name)) in letters(path),
        {len(down) for down in downs.values()} == {OWN_RANK},
        any(key.startswith("base_model.model.blocks.") for key in downs),
    )
    return any("generator_lora." in key for key in downs) or sum(signs) >= 2
