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
from .geometry import FPS, LATENT_CHANNELS, PATCH, Grid, frames_in, latent_frame_of, latent_frames_for
from .memory import MemorySettings
from .model.fingerprint import Fingerprint
from .model.text import fit_embeds
from .presets import BACKBONES
from .request import Past, Pin, Prompt, Request

FORMAT, BLOCK_FORMAT, VERSION = "run", "run block", 1
HEAD = "run.safetensors"
PIN_PARTS = ("latents", "patches", "tiles")
SAME_PROMPT = 0.02  # a text encoder in another precision moves an embedding less than this


@dataclass(frozen=True)
class Run:
    """The finished blocks of a video, and the plan that they followed."""

    past: Past
    backbone: str
    block: int
    memory: MemorySettings
    pictures: int
    prompts: tuple[Prompt, ...]
    latents: Tensor  # [16, frames, h, w], in the transformer's scale so that a replay is exact
    scores: Tensor | None  # [frames or fewer, rows, cols], where there is a bank
    pins: tuple[Pin, ...]

    @classmethod
    def planned(cls, request: Request, fingerprint: Fingerprint, admission: str | None = None) -> "Run":
        """A run that has yet to begin."""
        grid, given, bank = request.grid, request.given, request.start_memory().bank
        tiles, earlier_rule = (request.past.tiles, request.past.admission) if request.past else ({}, None)
        scores = torch.empty(0, grid.rows, grid.cols) if request.scores is None else request.scores
        return cls(
            Past("The run", fingerprint, request.seeds, tiles, (earlier_rule or admission) if bank else None),
            request.backbone.name,
            request.backbone.block,
            request.memory,
            request.pictures,
            tuple(request.prompts_by_block.values()),
            torch.empty(LATENT_CHANNELS, 0, *grid.latent_size) if given is None else given.float(),
            scores[: request.given_latent_frames] if bank else None,
            request.pins,
        )

    @property
    def seed(self) -> int:
        """The one that was last in use."""
        return self.past.seeds[max(self.past.seeds)]

    @property
    def size(self) -> tuple[int, int]:
        return 8 * self.latents.shape[3], 8 * self.latents.shape[2]

    @property
    def grid(self) -> Grid:
        return Grid.of(*self.size)

    @property
    def latent_frames(self) -> int:
        return self.latents.shape[1]

    @property
    def seconds(self) -> float:
        """How much of the video is finished."""
        return frames_in(self.latent_frames) / FPS

    @property
    def settled_blocks(self) -> int:
        """The blocks that lack nothing. Given frames have no scores until the run has passed them."""
        return (self.latent_frames if self.scores is None else len(self.scores)) // self.block

    def until(self, seconds: float) -> "Run":
        """The run cut back to where a prompt for this time would take effect: a point to branch from."""
        frames = -(-latent_frame_of(round(seconds * FPS)) // self.block) * self.block
        if not 0 < frames <= self.latent_frames:
            raise RecapError(f"{self.past.name} holds {self.seconds:.2f} s, so it cannot branch at {seconds:g} s.")
        tiles = {patch: tile for patch, tile in self.past.tiles.items() if patch < frames * self.grid.tokens}
        last = max(frames, min(self.past.seeds))  # a point inside a start keeps the seed that followed the start
        past = replace(self.past, tiles=tiles, seeds={at: seed for at, seed in self.past.seeds.items() if at <= last})
        scores = None if self.scores is None else self.scores[:frames]
        return replace(self, past=past, latents=self.latents[:, :frames], scores=scores)

    def resume(self, prompts: tuple[Prompt, ...] = (), pins: Sequence[Pin] = (), **changes: Any) -> Request:
        """The request that finishes this run. `changes` are its fields, such as a new total length or seed.

        New prompts take the place of those that the run has not reached. Their times count from the
        video's start, and one that is due already takes over at once. `pins` can only be the run's own.
        """
        width, height = self.size
        fields: dict[str, Any] = {"pictures": self.pictures, "seed": self.seed, "width": width, "height": height}
        fields |= {"backbone": BACKBONES.get(self.backbone), "memory": self.memory, **changes}
        self._check_fits(fields)
        own: dict[str, Any] = {"given": self.latents, "scores": self.scores, "past": self.past, "pins": self.pins}
        return with_pins(Request(self._prompts_then(prompts), **fields, **own), pins)

    def _check_fits(self, fields: dict[str, Any]) -> None:
        name, backbone, asked = self.past.name, fields["backbone"], (fields["width"], fields["height"])
        if asked != self.size:
            raise RecapError(f"{name} is a {self.size[0]}x{self.size[1]} video, not {asked[0]}x{asked[1]}.")
        if backbone is None:
            raise RecapError(f"{name} was made with the backbone {self.backbone}, which is not known here.")
        made = {"backbone": self.backbone, "block": self.block, **asdict(self.memory)}
        for key, value in {"backbone": backbone.name, "block": backbone.block, **asdict(fields["memory"])}.items():
            if made[key] != value:
                was, now = ("unset" if one is None else one for one in (made[key], value))
                raise RecapError(
                    f"{name} was made with {key.replace('_', ' ')} {was}, not {now}. "
                    "Use the same settings. To change them midway, start from the run's latents instead."
                )
        if latent_frames_for(fields["pictures"], self.block) < self.latent_frames:
            raise RecapError(
                f"{name} already holds {self.seconds:.2f} s, and the length asked for is only "
                f"{fields['pictures'] / FPS:g} s. The length is the total, the finished part included."
            )

    def _prompts_then(self, new: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        if not new:
            return self.prompts
        block, now = self.block, self.latent_frames // self.block
        old = tuple(prompt for prompt in self.prompts if prompt.block(block) < now)
        later = tuple(prompt for prompt in new if prompt.block(block) >= now)
        due = sorted((prompt for prompt in new if prompt.block(block) <= now), key=lambda p: p.frame)
        if not due or due[-1].block(block) == now or _same(due[-1].embeds, old[-1].embeds):
            return old + later
        return (*old, replace(due[-1], frame=self.latent_frames), *later)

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
                tensors[texts[id(embeds)]] = _live_rows(embeds)
            return texts[id(embeds)]

        for number, pin in enumerate(self.pins):
            tensors |= {f"pin.{number}.{part}": getattr(pin, part).clone() for part in PIN_PARTS}
        facts = {
            "backbone": self.backbone,
            "block": self.block,
            "memory": asdict(self.memory),
            "admission": self.past.admission,
            "pictures": self.pictures,
            "seeds": [{"frame": frame, "seed": seed} for frame, seed in self.past.seeds.items()],
            "prompts": [
                {"frame": prompt.frame, "cut": prompt.cut, "text": text(prompt.embeds)} for prompt in self.prompts
            ],
            "pins": [{"text": None if pin.embeds is None else text(pin.embeds)} for pin in self.pins],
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
        return cls(
            Past(folder.name, fingerprint, seeds, _unpack_tiles(tensors), facts.get("admission")),
            str(facts["backbone"]),
            int(facts["block"]),
            MemorySettings(**facts["memory"]),
            int(facts["pictures"]),
            tuple(Prompt(tensors[p["text"]], int(p["frame"]), bool(p["cut"])) for p in facts["prompts"]),
            tensors["latents"],
            tensors.get("scores"),
            tuple(
                Pin(**{part: tensors[f"pin.{number}.{part}"] for part in PIN_PARTS}, embeds=tensors.get(pin["text"]))
                for number, pin in enumerate(facts["pins"])
            ),
        )

    def _with_blocks(self, folder: Path) -> "Run":
        latents, tiles = [self.latents], dict(self.past.tiles)
        scores = [] if self.scores is None else [self.scores]
        index = self.settled_blocks
        while (path := _block_path(folder, index)).is_file():
            tensors, _ = read_stored(path, BLOCK_FORMAT, VERSION)
            check_tensor(tensors["latents"], torch.float32, LATENT_CHANNELS, self.block, *self.grid.latent_size)
            if index * self.block >= self.latent_frames:
                latents.append(tensors["latents"])
            if scores:
                check_tensor(tensors["scores"], torch.float32, self.block, self.grid.rows, self.grid.cols)
                scores.append(tensors["scores"])
            tiles |= _unpack_tiles(tensors)
            index += 1
        past = replace(self.past, tiles=tiles)
        return replace(self, past=past, latents=torch.cat(latents, 1), scores=torch.cat(scores) if scores else None)

    def _checked(self) -> "Run":
        grid = self.grid
        check_tensor(self.latents, torch.float32, LATENT_CHANNELS, self.latent_frames, *grid.latent_size)
        check_tensor(self.past.fingerprint.output, torch.float32, LATENT_CHANNELS, 1, 8, 8)
        if self.scores is not None:
            check_tensor(self.scores, torch.float32, min(len(self.scores), self.latent_frames), grid.rows, grid.cols)
        for pin in self.pins:
            check_tensor(pin.latents, torch.float32, LATENT_CHANNELS, self.block, *grid.latent_size)
            check_tensor(pin.patches, torch.int64, len(pin.tiles))
            check_tensor(pin.tiles, torch.uint8, len(pin.tiles), PATCH, PATCH, 3)
        plan_fits = self.block > 0 and self.prompts[0].frame == 0 and min(self.past.seeds.values()) >= 0
        if not plan_fits or self.past.fingerprint.dtype not in DTYPES:
            raise ValueError("the run's parts do not fit together")
        return self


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


def _live_rows(embeds: Tensor) -> Tensor:
    """A prompt without the zero rows that pad it."""
    rows = embeds.reshape(-1, embeds.shape[-1]).float().cpu()
    return rows[: max(rows.any(dim=1).nonzero().flatten().tolist(), default=0) + 1].clone()


def _same(new: Tensor, old: Tensor) -> bool:
    new, old = (fit_embeds(embeds, old.shape[-1]) for embeds in (new, old))
    return bool((new - old).norm() <= SAME_PROMPT * old.norm())
