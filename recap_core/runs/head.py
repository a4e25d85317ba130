"""A run's head: all that decides its blocks, apart from the weights. `docs/formats.md` describes the file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..devices import DTYPES
from ..errors import RecapError
from ..files import check_tensor, read_stored, write_tensors
from ..files.blocks import BlockRecord, unpack_tiles
from ..geometry import PATCH, frames_in, latent_frame_of
from ..memory import MemorySettings
from ..model.fingerprint import Fingerprint
from ..model.text import live_rows
from ..presets import BACKBONES, HELIOS_VARIANTS, SELF_FORCING, Backbone, HeliosBackbone
from ..request import Prompt
from ..request.inputs import Pin, Source
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec, seconds_for

FORMAT, VERSION = "run", 2
HEAD = "run.safetensors"
PIN_PARTS = ("latents", "patches", "tiles")


@dataclass(frozen=True)
class Plan:
    video: VideoSpec  # with the seed that was last in use
    seeds: Mapping[int, int]  # each under the first latent frame that it makes; earlier ones were given
    prompts: tuple[Prompt, ...]
    pins: tuple[Pin, ...]
    negative: Tensor | None
    source: Source | None
    held: Tensor | None  # a start image inside the first block
    fingerprint: Fingerprint
    admission: str | None  # the rule that gives the scores, where it is known
    models: ModelSpec | None  # where it is known what they were loaded from


def write_head(folder: Path, plan: Plan, **extra: Any) -> None:
    backbone = plan.video.backbone
    tensors = {"latents": torch.empty(backbone.channels, 0, *plan.video.grid.latent_size)}
    tensors |= {"fingerprint": plan.fingerprint.output} | ({"source": plan.source.latents} if plan.source else {})
    tensors |= {} if plan.held is None else {"held": plan.held.float().clone()}
    texts: dict[int, str] = {}  # prompts and pins that share an embedding share its tensor

    def text(embeds: Tensor | None) -> str | None:
        if embeds is not None and id(embeds) not in texts:
            texts[id(embeds)] = f"text.{len(texts)}"
            tensors[texts[id(embeds)]] = live_rows(embeds)
        return texts.get(id(embeds))

    def frame(seconds: float) -> int:
        return latent_frame_of(round(seconds * backbone.fps))

    def placed(prompt: Prompt) -> dict[str, Any]:
        marks = {"cut": prompt.cut, "scene": prompt.scene, "seed": prompt.seed, "words": prompt.text}
        marks["announced"] = text(prompt.announced)
        return {"frame": frame(prompt.seconds), "text": text(prompt.embeds), **marks}

    tensors |= {f"opening.{n}": p.opening.float().clone() for n, p in enumerate(plan.prompts) if p.opening is not None}
    for number, pin in enumerate(plan.pins):
        tensors |= {f"pin.{number}.{part}": getattr(pin, part).clone() for part in PIN_PARTS}
    memory = plan.video.memory
    facts = {
        "backbone": backbone.name,
        "block": backbone.block,
        "helios": helios_facts(backbone),
        "memory": asdict(memory) | ({"sink_strength": None} if memory.sink_strength == 1 else {}),
        "admission": plan.admission,
        "pictures": plan.video.frames,
        "seeds": [{"frame": first, "seed": seed} for first, seed in plan.seeds.items()],
        "prompts": [placed(prompt) for prompt in plan.prompts],
        "negative": text(plan.negative),
        "strength": plan.source and plan.source.strength,
        "pins": [{"text": text(pin.embeds), "frame": frame(pin.seconds)} for pin in plan.pins],
        "models": plan.models and plan.models.to_json(),
        "dtype": plan.fingerprint.dtype,
        "device": plan.fingerprint.device,
    }
    write_tensors(folder / HEAD, tensors, FORMAT, VERSION, **facts, **extra)


def read_head(folder: Path) -> tuple[Plan, list[BlockRecord]]:
    """Also the blocks that a head of version 1 holds itself. Damage raises one of `files.DAMAGE`."""
    tensors, facts = read_stored(folder / HEAD, FORMAT, VERSION)
    seeds = {int(entry["frame"]): int(entry["seed"]) for entry in facts["seeds"]}
    try:
        backbone = _backbone(facts)
        seconds, size = seconds_for(int(facts["pictures"]), backbone), backbone.size_of(tensors["latents"].shape)
        plan = Plan(
            VideoSpec(backbone, seconds, *size, seeds[max(seeds)], _memory(facts["memory"], backbone)),
            seeds,
            tuple(_prompt(number, entry, tensors, backbone) for number, entry in enumerate(facts["prompts"])),
            tuple(_pin(number, entry, tensors, backbone) for number, entry in enumerate(facts["pins"])),
            tensors[facts["negative"]] if facts.get("negative") else None,
            Source(tensors["source"], float(facts["strength"])) if "source" in tensors else None,
            tensors.get("held"),
            Fingerprint(tensors["fingerprint"], facts["dtype"], facts["device"]),
            facts.get("admission"),
            ModelSpec.from_json(backbone, facts["models"]) if facts.get("models") else None,
        )
    except RecapError as error:
        raise RecapError(f"{folder.name} has settings that cannot be used here: {error}") from error
    _check(plan)
    return plan, _own_blocks(tensors, plan.video)


def helios_facts(backbone: Backbone) -> dict[str, Any] | None:
    if not isinstance(backbone, HeliosBackbone):
        return None
    return {"variant": backbone.variant, "steps": backbone.steps, "guidance": backbone.guidance}


def _backbone(facts: dict[str, Any]) -> Backbone:
    if helios := facts.get("helios"):
        return HELIOS_VARIANTS[helios["variant"]].with_settings(int(helios["steps"]), float(helios["guidance"]))
    name = str(facts["backbone"])
    return replace(BACKBONES.get(name, SELF_FORCING), name=name, block=int(facts["block"]))


def _memory(facts: dict[str, Any], backbone: Backbone) -> MemorySettings:
    """In a file, no reinforcement is null. A strength of 1 there asks for a sink, and none acts on an empty sink."""
    strength, sink, recap = facts["sink_strength"], facts["sink_frames"], facts["policy"] == "recap"
    if recap and strength == 1 and sink is None and not (facts["bank_frames"] or backbone.sink):
        sink = 1
    strength = 1.0 if strength is None or (recap and sink == 0) else strength
    settled: dict[str, Any] = {"sink_strength": strength, "sink_frames": sink}
    return MemorySettings(**facts | settled)


def _prompt(number: int, facts: dict[str, Any], tensors: dict[str, Tensor], backbone: Backbone) -> Prompt:
    return Prompt(
        tensors[facts["text"]],
        frames_in(int(facts["frame"])) / backbone.fps,
        bool(facts["cut"]),
        scene=bool(facts.get("scene")),
        seed=None if facts.get("seed") is None else int(facts["seed"]),
        text=str(facts.get("words", "")),
        announced=tensors[facts["announced"]] if facts.get("announced") else None,
        opening=tensors.get(f"opening.{number}"),
    )


def _pin(number: int, facts: dict[str, Any], tensors: dict[str, Tensor], backbone: Backbone) -> Pin:
    latents, patches, tiles = (tensors[f"pin.{number}.{part}"] for part in PIN_PARTS)
    seconds = frames_in(int(facts.get("frame", 0))) / backbone.fps
    return Pin(latents, patches, tiles, tensors.get(facts["text"]), seconds)


def _check(plan: Plan) -> None:
    backbone = plan.video.backbone
    check_tensor(plan.fingerprint.output, torch.float32, backbone.channels, 1, 8, 8)
    if plan.held is not None:
        check_tensor(plan.held, torch.float32, backbone.channels, 1, *plan.video.grid.latent_size)
    for opening in (prompt.opening for prompt in plan.prompts if prompt.opening is not None):
        check_tensor(opening, torch.float32, backbone.channels, opening.shape[1], *plan.video.grid.latent_size)
    for pin in plan.pins:
        check_tensor(pin.latents, torch.float32, backbone.channels, backbone.block, *plan.video.grid.latent_size)
        check_tensor(pin.patches, torch.int64, len(pin.tiles))
        check_tensor(pin.tiles, torch.uint8, len(pin.tiles), PATCH, PATCH, 3)
    plan_fits = backbone.block > 0 and plan.prompts[0].seconds == 0 and min(plan.seeds.values()) >= 0
    if not plan_fits or plan.fingerprint.dtype not in DTYPES:
        raise ValueError("the run's parts do not fit together")


def _own_blocks(tensors: dict[str, Tensor], video: VideoSpec) -> list[BlockRecord]:
    latents, length, grid = tensors["latents"], video.backbone.block, video.grid
    count, scores = latents.shape[1] // length, tensors.get("scores", torch.empty(0, grid.rows, grid.cols))
    check_tensor(latents, torch.float32, video.backbone.channels, count * length, *grid.latent_size)
    check_tensor(scores, torch.float32, min(len(scores) // length, count) * length, grid.rows, grid.cols)
    tiles: dict[int, dict[int, Tensor]] = {}
    for patch, tile in unpack_tiles(tensors).items():
        tiles.setdefault(patch // (length * grid.tokens), {})[patch] = tile
    spans = (slice(index * length, (index + 1) * length) for index in range(count))
    return [
        BlockRecord(latents[:, at].float(), scores[at] if len(scores[at]) else None, tiles.get(index, {}))
        for index, at in enumerate(spans)
    ]
