"""A run as it is stored: enough to rebuild its gigabytes of live state, and so to continue or branch it.

`docs/formats.md` describes the folder.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .devices import DTYPES
from .errors import RecapError
from .files import DAMAGE, check_tensor, read_stored, write_tensors
from .geometry import PATCH, frames_in, latent_frame_of
from .memory import MemorySettings
from .model.fingerprint import Fingerprint
from .model.text import fit_embeds, live_rows
from .presets import BACKBONES, EVERY_BACKBONE, HELIOS_VARIANTS, SELF_FORCING, Backbone, HeliosBackbone
from .request import Past, Pin, Prompt, Request
from .spec.models import ModelSpec
from .spec.video import VideoSpec, seconds_for

FORMAT, BLOCK_FORMAT, VERSION = "run", "run block", 1
HEAD = "run.safetensors"
PIN_PARTS = ("latents", "patches", "tiles")
SAME_PROMPT = 0.02  # a text encoder in another precision moves an embedding less than this


@dataclass(frozen=True)
class Run:
    """The finished blocks of a video, and the plan that they followed."""

    past: Past
    video: VideoSpec  # with the seed that was last in use
    prompts: tuple[Prompt, ...]
    latents: Tensor  # [channels, latent frames, h, w], in the transformer's scale so that a replay is exact
    scores: Tensor | None  # [latent frames or fewer, rows, cols], where there is a bank
    pins: tuple[Pin, ...]
    negative: Tensor | None = None
    models: ModelSpec | None = None  # where it is known what they were loaded from

    @classmethod
    def planned(
        cls, request: Request, fingerprint: Fingerprint, admission: str | None = None, models: ModelSpec | None = None
    ) -> "Run":
        """A run that has yet to begin."""
        grid, given, bank = request.grid, request.given, request.video.has_bank
        tiles, earlier_rule = (request.past.tiles, request.past.admission) if request.past else ({}, None)
        scores = torch.empty(0, grid.rows, grid.cols) if request.scores is None else request.scores
        return cls(
            Past("The run", fingerprint, request.seeds, tiles, (earlier_rule or admission) if bank else None),
            request.video,
            tuple(request.prompts_by_block.values()),
            torch.empty(request.backbone.channels, 0, *grid.latent_size) if given is None else given.float(),
            scores[: request.given_latent_frames] if bank else None,
            request.pins,
            request.negative,
            models,
        )

    @property
    def model_spec(self) -> ModelSpec:
        """All that the run knows of its models. What it does not know is the published default."""
        spec = self.models or ModelSpec(self.video.backbone)
        return replace(spec, scorer=replace(spec.scorer, admission=self.past.admission or spec.scorer.admission))

    @property
    def latent_frames(self) -> int:
        return self.latents.shape[1]

    @property
    def blocks(self) -> int:
        return self.latent_frames // self.video.backbone.block

    @property
    def seconds(self) -> float:
        """How much of the video is finished."""
        return self.video.backbone.time_of(self.blocks)

    @property
    def settled_blocks(self) -> int:
        """The blocks that lack nothing. Given ones have no scores until the run has passed them."""
        return self.blocks if self.scores is None else len(self.scores) // self.video.backbone.block

    def until(self, seconds: float) -> "Run":
        """The run cut back to where a prompt for this time would take effect: a point to branch from."""
        backbone = self.video.backbone
        end = backbone.block_at(seconds) * backbone.block
        if not 0 < end <= self.latent_frames:
            raise RecapError(f"{self.past.name} holds {self.seconds:.2f} s, so it cannot branch at {seconds:g} s.")
        tiles = {patch: tile for patch, tile in self.past.tiles.items() if patch < end * self.video.grid.tokens}
        last = max(end, min(self.past.seeds))  # a point inside a start keeps the seed that followed the start
        seeds = {at: seed for at, seed in self.past.seeds.items() if at <= last}
        return replace(
            self,
            past=replace(self.past, tiles=tiles, seeds=seeds),
            video=replace(self.video, seed=seeds[max(seeds)]),
            latents=self.latents[:, :end],
            scores=None if self.scores is None else self.scores[:end],
        )

    def resume(
        self, prompts: tuple[Prompt, ...] = (), *, pictures: int | None = None, seed: int | None = None
    ) -> Request:
        """The request that finishes this run, or gives it a new total length in frames or a new seed."""
        video = self.video
        if video.backbone.name not in EVERY_BACKBONE:
            raise RecapError(f"{self.past.name} was made with the backbone {video.backbone.name}, which is not known.")
        seconds = video.seconds if pictures is None else seconds_for(pictures, video.backbone)
        return self.continued(replace(video, seconds=seconds, seed=video.seed if seed is None else seed), prompts)

    def continued(self, video: VideoSpec, prompts: tuple[Prompt, ...] = (), negative: Tensor | None = None) -> Request:
        """The request that goes on from this run to make `video`.

        New prompts take the place of those that the run has not reached. Their times count from the
        video's start, and one that is due already takes over at once.
        """
        self.check_fits(video)
        return Request.of(
            video,
            self._prompts_then(prompts),
            given=self.latents,
            scores=self.scores,
            past=self.past,
            pins=self.pins,
            negative=self.negative if negative is None else negative,
        )

    def check_fits(self, video: VideoSpec) -> None:
        name, made = self.past.name, _settings(self.video)
        if video.size != self.video.size:
            raise RecapError("{} is a {}x{} video, not {}x{}.".format(name, *self.video.size, *video.size))
        for key, value in _settings(video).items():
            if made[key] != value:
                was, now = ("unset" if one is None else one for one in (made[key], value))
                raise RecapError(
                    f"{name} was made with {key.replace('_', ' ')} {was}, not {now}. "
                    "Use the same settings. To change them midway, start from the run's latents instead."
                )
        if video.blocks < self.blocks:
            raise RecapError(
                f"{name} already holds {self.seconds:.2f} s, and the length asked for is only "
                f"{video.seconds:g} s. The length is the total, the finished part included."
            )

    def _prompts_then(self, new: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        if not new:
            return self.prompts
        block_at, now = self.video.backbone.block_at, self.blocks
        old = tuple(prompt for prompt in self.prompts if block_at(prompt.seconds) < now)
        later = tuple(prompt for prompt in new if block_at(prompt.seconds) >= now)
        due = sorted((prompt for prompt in new if block_at(prompt.seconds) <= now), key=lambda p: p.seconds)
        if not due or block_at(due[-1].seconds) == now or _same(due[-1].embeds, old[-1].embeds):
            return old + later
        return (*old, replace(due[-1], seconds=self.seconds), *later)

    def save(self, folder: Path) -> None:
        """Write the run into a folder that holds no other."""
        if (folder / HEAD).exists():
            raise RecapError(f"{folder} already holds a run. Choose another name.")
        fingerprint = self.past.fingerprint
        tensors = {"latents": self.latents, "fingerprint": fingerprint.output}
        tensors |= {} if self.scores is None else {"scores": self.scores}
        tensors |= _pack_tiles(dict(self.past.tiles))
        texts: dict[int, str] = {}  # prompts and pins that share an embedding share its tensor

        def text(embeds: Tensor) -> str:
            if id(embeds) not in texts:
                texts[id(embeds)] = f"text.{len(texts)}"
                tensors[texts[id(embeds)]] = live_rows(embeds)
            return texts[id(embeds)]

        for number, pin in enumerate(self.pins):
            tensors |= {f"pin.{number}.{part}": getattr(pin, part).clone() for part in PIN_PARTS}
        backbone = self.video.backbone
        facts = {
            "backbone": backbone.name,
            "block": backbone.block,
            "helios": _helios_facts(backbone),
            "memory": _memory_facts(self.video.memory),
            "admission": self.past.admission,
            "pictures": self.video.frames,
            "seeds": [{"frame": first, "seed": seed} for first, seed in self.past.seeds.items()],
            "prompts": [
                {"frame": latent_frame_of(round(p.seconds * backbone.fps)), "cut": p.cut, "text": text(p.embeds)}
                for p in self.prompts
            ],
            "negative": None if self.negative is None else text(self.negative),
            "pins": [{"text": None if pin.embeds is None else text(pin.embeds)} for pin in self.pins],
            "models": self.models and self.models.to_json(),
            "dtype": fingerprint.dtype,
            "device": fingerprint.device,
        }
        write_tensors(folder / HEAD, tensors, FORMAT, VERSION, **facts)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        """Read a run, with every block that was journalled after its head."""
        folder = folder.parent if folder.name == HEAD else folder
        if not (folder / HEAD).is_file():
            raise RecapError(f"There is no run at {folder}. A run is a folder with {HEAD} in it.")
        try:
            return cls._from_head(folder)._with_blocks(folder)._checked()
        except DAMAGE as error:
            raise RecapError(f"{folder.name} is a damaged run. Copy it again.") from error

    @classmethod
    def _from_head(cls, folder: Path) -> "Run":
        tensors, facts = read_stored(folder / HEAD, FORMAT, VERSION)
        fingerprint = Fingerprint(tensors["fingerprint"], facts["dtype"], facts["device"])
        seeds = {int(entry["frame"]): int(entry["seed"]) for entry in facts["seeds"]}
        backbone, latents = _stored_backbone(facts), tensors["latents"]
        try:
            seconds, memory = seconds_for(int(facts["pictures"]), backbone), _stored_memory(facts["memory"], backbone)
            video = VideoSpec(backbone, seconds, *backbone.size_of(latents.shape), seeds[max(seeds)], memory)
            models = ModelSpec.from_json(backbone, facts["models"]) if facts.get("models") else None
        except RecapError as error:
            raise RecapError(f"{folder.name} has settings that cannot be used here: {error}") from error
        return cls(
            Past(folder.name, fingerprint, seeds, _unpack_tiles(tensors), facts.get("admission")),
            video,
            tuple(
                Prompt(tensors[p["text"]], frames_in(int(p["frame"])) / backbone.fps, bool(p["cut"]))
                for p in facts["prompts"]
            ),
            latents,
            tensors.get("scores"),
            tuple(
                Pin(**{part: tensors[f"pin.{number}.{part}"] for part in PIN_PARTS}, embeds=tensors.get(pin["text"]))
                for number, pin in enumerate(facts["pins"])
            ),
            tensors[facts["negative"]] if facts.get("negative") else None,
            models,
        )

    def _with_blocks(self, folder: Path) -> "Run":
        latents, tiles, backbone, grid = [self.latents], dict(self.past.tiles), self.video.backbone, self.video.grid
        scores = [] if self.scores is None else [self.scores]
        index = self.settled_blocks
        while (path := _block_path(folder, index)).is_file():
            tensors, _ = read_stored(path, BLOCK_FORMAT, VERSION)
            check_tensor(tensors["latents"], torch.float32, backbone.channels, backbone.block, *grid.latent_size)
            if index >= self.blocks:
                latents.append(tensors["latents"])
            if scores:
                check_tensor(tensors["scores"], torch.float32, backbone.block, grid.rows, grid.cols)
                scores.append(tensors["scores"])
            tiles |= _unpack_tiles(tensors)
            index += 1
        past = replace(self.past, tiles=tiles)
        return replace(self, past=past, latents=torch.cat(latents, 1), scores=torch.cat(scores) if scores else None)

    def _checked(self) -> "Run":
        backbone, grid = self.video.backbone, self.video.grid
        check_tensor(self.latents, torch.float32, backbone.channels, self.latent_frames, *grid.latent_size)
        check_tensor(self.past.fingerprint.output, torch.float32, backbone.channels, 1, 8, 8)
        if self.scores is not None:
            check_tensor(self.scores, torch.float32, min(len(self.scores), self.latent_frames), grid.rows, grid.cols)
        for pin in self.pins:
            check_tensor(pin.latents, torch.float32, backbone.channels, backbone.block, *grid.latent_size)
            check_tensor(pin.patches, torch.int64, len(pin.tiles))
            check_tensor(pin.tiles, torch.uint8, len(pin.tiles), PATCH, PATCH, 3)
        plan_fits = backbone.block > 0 and self.prompts[0].seconds == 0 and min(self.past.seeds.values()) >= 0
        if not plan_fits or self.past.fingerprint.dtype not in DTYPES:
            raise ValueError("the run's parts do not fit together")
        return self


def _settings(video: VideoSpec) -> dict[str, Any]:
    """Those that a continuation must keep."""
    backbone = video.backbone
    return {"backbone": backbone.name, "block": backbone.block} | (_helios_facts(backbone) or {}) | asdict(video.memory)


def _helios_facts(backbone: Backbone) -> dict[str, Any] | None:
    if not isinstance(backbone, HeliosBackbone):
        return None
    return {"variant": backbone.variant, "steps": backbone.steps, "guidance": backbone.guidance}


def _stored_backbone(facts: dict[str, Any]) -> Backbone:
    if helios := facts.get("helios"):
        return HELIOS_VARIANTS[helios["variant"]].with_settings(int(helios["steps"]), float(helios["guidance"]))
    name = str(facts["backbone"])
    return replace(BACKBONES.get(name, SELF_FORCING), name=name, block=int(facts["block"]))


def _memory_facts(memory: MemorySettings) -> dict[str, Any]:
    return asdict(memory) | ({"sink_strength": None} if memory.sink_strength == 1 else {})


def _stored_memory(facts: dict[str, Any], backbone: Backbone) -> MemorySettings:
    """In a file, no reinforcement is null. A strength of 1 there asks for a sink, and none acts on an empty sink."""
    strength, sink = facts["sink_strength"], facts["sink_frames"]
    if strength == 1 and sink is None and facts["policy"] == "recap" and not (facts["bank_frames"] or backbone.sink):
        sink = 1
    strength = 1.0 if strength is None or (sink == 0 and facts["policy"] == "recap") else strength
    return MemorySettings(**dict(facts, sink_strength=strength, sink_frames=sink))


def with_pins(request: Request, pins: Sequence[Pin]) -> Request:
    """The request with these pins. A continued run keeps its own, which its finished part depends on."""
    if request.past is None:
        return replace(request, pins=tuple(pins))
    own, opening = request.pins, request.prompts[0].embeds

    def alike(new: Pin, old: Pin) -> bool:
        texts = (opening if pin.embeds is None else pin.embeds for pin in (new, old))
        return new.patches.equal(old.patches) and new.tiles.equal(old.tiles) and _same(*texts)

    if pins and (len(pins) != len(own) or not all(map(alike, pins, own))):
        raise RecapError(
            f"{request.past.name} was made with other pins or descriptions of them, and keeps those. "
            "To change them midway, start from the run's latents instead."
        )
    return request


def write_block(folder: Path, index: int, latents: Tensor, scores: Tensor | None, tiles: dict[int, Tensor]) -> None:
    """Add the block that follows the settled ones to a saved run."""
    tensors = {"latents": latents} | ({} if scores is None else {"scores": scores}) | _pack_tiles(tiles)
    write_tensors(_block_path(folder, index), tensors, BLOCK_FORMAT, VERSION)


def _block_path(folder: Path, index: int) -> Path:
    return folder / f"block-{index:05}.safetensors"


def _pack_tiles(tiles: dict[int, Tensor]) -> dict[str, Tensor]:
    return {"patches": torch.tensor(list(tiles)), "tiles": torch.stack(list(tiles.values()))} if tiles else {}


def _unpack_tiles(tensors: dict[str, Tensor]) -> dict[int, Tensor]:
    if "tiles" not in tensors:
        return {}
    patches, tiles = tensors["patches"], tensors["tiles"]
    check_tensor(patches, torch.int64, len(tiles))
    check_tensor(tiles, torch.uint8, len(tiles), PATCH, PATCH, 3)
    return dict(zip(patches.tolist(), tiles, strict=True))


def _same(new: Tensor, old: Tensor) -> bool:
    new, old = (fit_embeds(embeds, old.shape[-1]) for embeds in (new, old))
    return bool((new - old).norm() <= SAME_PROMPT * old.norm())
