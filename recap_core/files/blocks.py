"""A finished block as it is kept, in a file or in RAM. `docs/formats.md` describes the file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import RecapError
from ..geometry import PATCH
from . import check_tensor, damage_named, read_stored, write_tensors
from .digests import digest

FORMAT, VERSION = "run block", 1
CARRIED = "carried."
SHARES = 4  # of attention


class Clip(NamedTuple):
    """A block's frames as an MP4 of their own, so that they are never encoded again."""

    data: bytes
    frames: int
    source: str  # a digest of the decoder and the encoder that made it


@dataclass(frozen=True)
class BlockRecord:
    latents: Tensor  # [channels, latent frames, h, w], in the transformer's scale so that a replay is exact
    scores: Tensor | None = None  # [latent frames, rows, cols], once a bank has seen it
    tiles: Mapping[int, Tensor] = field(default_factory=dict)  # [16, 16, 3] bytes of each patch that the bank took
    carried: Mapping[str, Tensor] | None = None  # the scorer's state after it
    attention: Tensor | None = None
    clip: Clip | None = None

    def write(self, path: Path) -> "KeptBlock":
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        tensors |= {CARRIED + name: value.clone() for name, value in (self.carried or {}).items()}
        if self.tiles:
            tensors |= {"patches": torch.tensor(list(self.tiles)), "tiles": torch.stack(list(self.tiles.values()))}
        facts: dict[str, Any] = {"carried": self.carried is not None}
        if self.clip:
            tensors["clip"] = torch.frombuffer(bytearray(self.clip.data), dtype=torch.uint8)
            facts["clip"] = {"frames": self.clip.frames, "source": self.clip.source}
        write_tensors(path, tensors, FORMAT, VERSION, **facts)
        return KeptBlock.of(self, path)

    @classmethod
    def read(cls, path: Path, size: tuple[int, ...]) -> "BlockRecord":
        """`size` is that of its latents."""
        if not path.is_file():
            raise RecapError(f"{path.name} has gone from {path.parent}.")
        with damage_named(f"{path.parent.name} is a damaged run. Copy it again."):
            tensors, facts = read_stored(path, FORMAT, VERSION)
            check_tensor(tensors["latents"], torch.float32, *size)
            if "scores" in tensors:
                check_tensor(tensors["scores"], torch.float32, size[1], size[2] // 2, size[3] // 2)
            if "attention" in tensors:
                check_tensor(tensors["attention"], torch.float32, SHARES)
            carried = {key.removeprefix(CARRIED): value for key, value in tensors.items() if key.startswith(CARRIED)}
            about = facts.get("clip")
            return cls(
                tensors["latents"].float(),
                tensors.get("scores"),
                unpack_tiles(tensors),
                carried if facts.get("carried") else None,
                tensors.get("attention"),
                Clip(tensors["clip"].numpy().tobytes(), int(about["frames"]), str(about["source"])) if about else None,
            )


@dataclass(frozen=True)
class KeptBlock:
    """What a block holds, without the weight of it: one in a file is read again when its turn comes."""

    where: Path | BlockRecord
    size: tuple[int, ...]  # of its latents
    digest: str  # of its latents and scores
    scored: bool
    carries: bool
    clip_source: str | None
    clip_frames: int
    bare: bool = False  # only its latents count

    @classmethod
    def of(cls, record: BlockRecord, path: Path | None = None) -> "KeptBlock":
        clip = (record.clip.source, record.clip.frames) if record.clip else (None, 0)
        has = record.scores is not None, record.carried is not None
        return cls(path or record, tuple(record.latents.shape), digest(record.latents, record.scores), *has, *clip)

    def latents_only(self) -> "KeptBlock":
        return replace(self, scored=False, carries=False, clip_source=None, clip_frames=0, bare=True)

    def read(self) -> BlockRecord:
        if isinstance(record := self.where, Path):
            folder, record = record.parent, BlockRecord.read(record, self.size)
            if digest(record.latents, record.scores) != self.digest:
                raise RecapError(f"{folder.name} has changed since it was opened. Open it again.")
        return BlockRecord(record.latents) if self.bare else record

    def copy_to(self, path: Path) -> "KeptBlock":
        """A file is never changed in place, so two runs can share it where the file system has hard links."""
        if isinstance(self.where, Path) and not self.bare:
            with suppress(OSError):
                os.link(self.where, path)
                return replace(self, where=path)
        return self.read().write(path)


def block_path(folder: Path, index: int) -> Path:
    return folder / f"block-{index:05}.safetensors"


def unpack_tiles(tensors: Mapping[str, Tensor]) -> dict[int, Tensor]:
    if "tiles" not in tensors:
        return {}
    patches, tiles = tensors["patches"], tensors["tiles"]
    check_tensor(patches, torch.int64, len(tiles))
    check_tensor(tiles, torch.uint8, len(tiles), PATCH, PATCH, 3)
    return dict(zip(patches.tolist(), tiles, strict=True))
