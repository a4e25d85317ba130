"""Exact digests of the host's models, so that a stored block is reused only by the weights that made it."""

import uuid
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from ...recap_core.files.digests import Opaque, digest, digest_all
from .scorer import HostScorer

ACTING = ("weight_wrapper_patches", "injections", "hook_patches")  # besides `patches` and `object_patches`
_known: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # the host never changes a model once a node has given it


def model_digest(model: Any) -> str:
    """Of a MODEL's weights and LoRAs. One with code patched in equals only itself, until the host lets it go."""
    if model not in _known:
        code = [name for name in model.object_patches if name.startswith("diffusion_model")]
        try:
            if code or any(getattr(model, part, None) for part in ACTING):
                raise Opaque("patched code")
            weights = weights_digest(model.model.diffusion_model, model.backup)
            _known[model] = digest(weights, digest_all(map(_patch, sorted(model.patches.items()))))
        except Opaque:
            _known[model] = uuid.uuid4().hex
    return _known[model]


def scorer_digest(scorer: HostScorer) -> str:
    return digest(scorer.spec, [weights_digest(patcher.model) for patcher in scorer.patchers])


def weights_digest(module: nn.Module, backup: dict[str, Any] | None = None) -> str:
    """`backup` has the originals of the weights into which the host has merged some other branch's LoRA."""
    if module not in _known:
        originals = {key.removeprefix("diffusion_model."): kept.weight for key, kept in (backup or {}).items()}
        _known[module] = digest_all(sorted((module.state_dict() | originals).items()))
    return _known[module]


def _patch(value: Any) -> Any:
    """With each of the host's weight adapters as its kind and its tensors."""
    if isinstance(value, list | tuple):
        return [_patch(item) for item in value]
    return (type(value).__name__, value.weights) if hasattr(value, "weights") else value
