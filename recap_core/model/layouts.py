"""How writers arrange and name a Wan model's tensors: in shards, in nested copies, and under diffusers' names."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import RecapError
from ..files import read_tensors

WRAPPERS = re.compile(r"(_fsdp_wrapped_module|_checkpoint_wrapped_module|_orig_mod)\.")
SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})\.safetensors")
TRAINING_AIDS = {"critic", "discriminator", "fake", "real", "teacher", "optimizer"}
DIFFUSERS_NAMES = {
    "condition_embedder.time_embedder.linear_1": "time_embedding.0",
    "condition_embedder.time_embedder.linear_2": "time_embedding.2",
    "condition_embedder.text_embedder.linear_1": "text_embedding.0",
    "condition_embedder.text_embedder.linear_2": "text_embedding.2",
    "condition_embedder.time_proj": "time_projection.1",
    "condition_embedder.image_embedder": "img_emb",
    "attn1": "self_attn",
    "attn2": "cross_attn",
    "to_q": "q",
    "to_k": "k",
    "to_v": "v",
    "to_out.0": "o",
    "ffn.net.0.proj": "ffn.0",
    "ffn.net.2": "ffn.2",
    "norm2": "norm3",
    "^proj_out": "head.head",
    "^scale_shift_table": "head.modulation",
    "scale_shift_table": "modulation",
}
_RENAMES = [(re.compile(old.replace(".", "[._]")), new) for old, new in DIFFUSERS_NAMES.items()]


def wan_name(name: str) -> str:
    """Wan's own name for what diffusers calls `name`, whether its parts are joined by dots or by underscores."""
    for old, new in _RENAMES:
        name = old.sub(new, name)
    return name


def read_flat(path: Path) -> dict[str, Any]:
    """All that a file, a set of shards or a diffusers folder holds, under dotted names without training wrappers."""
    flat, seen = {}, set()
    waiting: list[tuple[str, Any]] = [("", read_tensors(file)) for file in _files(path)]
    for name, value in waiting:
        if not isinstance(value, dict | list | tuple):
            flat[WRAPPERS.sub("", name).removesuffix(".")] = value
        elif id(value) not in seen:  # a pickle can hold itself
            seen.add(id(value))
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting.extend((f"{name}{key}.", inner) for key, inner in items)
    return flat


def _files(path: Path) -> list[Path]:
    if path.name.endswith(".index.json"):
        path = path.parent
    if path.is_dir():
        patterns = ("transformer/*.safetensors", "diffusion_pytorch_model*.safetensors", "adapter_model.*")
        if not (found := next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), None)):
            raise RecapError(f"{path.name} is a folder with no diffusers model in it. Name the file itself.")
        path = min(found, key=lambda file: len(file.suffixes))  # the full precision, beside variants such as .fp16
    if not (shard := SHARD.fullmatch(path.name)):
        return [path]
    return [path.with_name(f"{shard[1]}-{n + 1:05}-of-{shard[2]}.safetensors") for n in range(int(shard[2]))]


def words(prefix: str) -> list[str]:
    return re.findall("[a-z]+", prefix.lower())


def label(prefix: str) -> str:
    """A copy's name for a message, without the parts that every copy has."""
    return repr(re.sub(r"(\.(diffusion_)?model)*\.$", "", prefix)) if prefix else "the top level"


def choose_copy(prefixes: Collection[str], wanted: str, name: str) -> str:
    """The prefix of the generator: of its running average (EMA) if `wanted` names that, and of itself if not."""

    def merit(prefix: str) -> tuple[int, bool, bool]:
        averaged = words(prefix).count("ema") * (1 if "ema" in words(wanted) else -1)
        usual = prefix.partition(".")[0] in ("", "model", "state_dict")
        return averaged, bool({"generator", "student"} & {*words(prefix)}), usual

    usable = sorted((p for p in prefixes if TRAINING_AIDS.isdisjoint(words(p))), key=merit, reverse=True)
    held = ", ".join(map(label, prefixes))
    if not usable:
        raise RecapError(f"{name} holds only {held}, which serves in training and makes no video.")
    if usable[1:] and merit(usable[0]) == merit(usable[1]):
        raise RecapError(
            f"{name} holds several copies of the weights ({held}), and their names do not say which is the "
            "generator. Save the one that you want in a file of its own."
        )
    return usable[0]
