"""A run as it is stored: enough to rebuild its gigabytes of live state, and so to continue or branch it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import RecapError
from ..files import damage_named
from ..files.blocks import BlockRecord, KeptBlock, block_path
from ..model.text import fit_embeds
from ..presets import EVERY_BACKBONE
from ..request import Prompt, Request
from ..request.inputs import Past, Pin
from ..spec.models import ModelSpec
from ..spec.video import VideoSpec, seconds_for
from .head import HEAD, Plan, helios_facts, read_head, write_head

SAME_PROMPT = 0.02  # a text encoder in another precision moves an embedding less than this


def _open_head(folder: Path) -> tuple[Plan, list[BlockRecord]]:
    if not (folder / HEAD).is_file():
        raise RecapError(f"There is no run at {folder}. A run is a folder with {HEAD} in it.")
    with damage_named(f"{folder.name} is a damaged run. Copy it again."):
        return read_head(folder)


def glance(folder: Path) -> tuple[Plan, int]:
    """A run's plan, and how many of its blocks are finished. Their files are not read."""
    plan, own = _open_head(folder)
    return plan, next(index for index in count(len(own)) if not block_path(folder, index).is_file())


@dataclass(frozen=True)
class Run(Plan):
    """The finished blocks of a video, and the plan that they followed. The blocks stay in their files."""

    name: str
    kept: tuple[KeptBlock, ...]
    later: tuple[KeptBlock, ...] = ()  # in a retake, the shots that follow the one that is made again
    later_from: int = 0  # the first of those

    @classmethod
    def load(cls, folder: Path) -> "Run":
        """Open a run, checking every block that was journalled."""
        folder = folder.parent if folder.name == HEAD else folder
        plan, own = _open_head(folder)
        kept: list[KeptBlock] = []
        for index in count():
            if (path := block_path(folder, index)).is_file():
                kept.append(KeptBlock.of(BlockRecord.read(path, plan.video.block_size), path))
            elif index < len(own):
                kept.append(KeptBlock.of(own[index]))
            else:
                break
        return cls(**vars(plan), name=folder.name, kept=tuple(kept))._cut_back(len(kept))

    def save(self, folder: Path) -> None:
        """Write the run into a folder that holds no other."""
        if (folder / HEAD).exists():
            raise RecapError(f"{folder} already holds a run. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        for index, block in enumerate(self.kept):
            block.copy_to(block_path(folder, index))
        write_head(folder, self)

    @property
    def model_spec(self) -> ModelSpec:
        """All that the run knows of its models. What it does not know is the published default."""
        self.check_backbone()
        spec = self.models or ModelSpec(self.video.backbone)
        return replace(spec, scorer=replace(spec.scorer, admission=self.admission or spec.scorer.admission))

    def check_backbone(self) -> None:
        """Before the run's own settings are used: those of a backbone that is not known were only guessed."""
        if (name := self.video.backbone.name) not in EVERY_BACKBONE:
            raise RecapError(f"{self.name} was made with the backbone {name}, which is not known.")

    @property
    def blocks(self) -> int:
        return len(self.kept)

    @property
    def latent_frames(self) -> int:
        return self.blocks * self.video.backbone.block

    @property
    def seconds(self) -> float:
        """How much of the video is finished."""
        return self.video.backbone.time_of(self.blocks)

    @property
    def latents(self) -> Tensor:
        """`[channels, latent frames, h, w]` in the transformer's scale, read from the files each time."""
        channels, length, *size = self.video.block_size
        latents = torch.empty(channels, self.latent_frames, *size)
        for index, block in enumerate(self.kept):
            latents[:, index * length : (index + 1) * length] = block.read().latents
        return latents

    @property
    def past(self) -> Past:
        """What a request that goes on from here takes along."""
        blocks = dict(enumerate(self.kept)) | dict(enumerate(self.later, self.later_from))
        return Past(self.name, self.fingerprint, self.seeds, self.admission, blocks, self.blocks)

    def until(self, seconds: float) -> "Run":
        """The run cut back to where a prompt for this time would take effect: a point to branch from."""
        if not 0 < (end := self.video.backbone.block_at(seconds)) <= self.blocks:
            raise RecapError(f"{self.name} holds {self.seconds:.2f} s, so it cannot branch at {seconds:g} s.")
        run = self._cut_back(end)
        return replace(run, seeds={at: seed for at, seed in self.seeds.items() if at <= run._seed_start})

    def retaken(self, seconds: float) -> "Run":
        """The run without the shot that shows at this time. Going on from it makes that shot and keeps the rest.

        The shot's lines lose their own seeds, which would overrule a new one. The first of them becomes the run's.
        """
        backbone, lines = self.video.backbone, self.video.schedule(self.prompts)
        cuts = {at: p.seconds for at, p in lines.items() if p.cut or p.scene}
        cut = max((at for at, due in cuts.items() if due <= seconds), default=0)
        if cut >= self.blocks or seconds >= self.seconds:
            raise RecapError(f"{self.name} holds {self.seconds:.2f} s, so it has no shot at {seconds:g} s.")
        end = min(at for at in (*cuts, self.blocks) if at > cut)
        if (start := max(cut, min(self.seeds) // backbone.block)) >= end:
            raise RecapError(f"The shot at {seconds:g} s came to {self.name} as its start, and has no other take.")
        run, seed = self._cut_back(start), lines[cut].seed
        video = run.video if seed is None else replace(run.video, seed=seed)
        prompts = tuple(replace(p, seed=None) if cut <= at < end else p for at, p in lines.items())
        # The later shots are decoded and scored again, since the decoder and the scorer look back across the cut.
        later = tuple(block.latents_only() for block in self.kept[end:])
        return replace(run, video=video, prompts=prompts, later=later, later_from=end)

    def _cut_back(self, blocks: int) -> "Run":
        run = replace(self, kept=self.kept[:blocks], later=())
        return replace(run, video=replace(self.video, seed=self.seeds[run._seed_start]))

    @property
    def _seed_start(self) -> int:
        """Of the seed in use at the run's end. A point inside a start keeps the seed that followed the start."""
        return max((at for at in self.seeds if at <= self.latent_frames), default=min(self.seeds))

    def resume(
        self, prompts: tuple[Prompt, ...] = (), *, pictures: int | None = None, seed: int | None = None
    ) -> Request:
        """The request that finishes this run, or gives it a new total length in frames or a new seed."""
        self.check_backbone()
        video = self.video
        seconds = video.seconds if pictures is None else seconds_for(pictures, video.backbone)
        return self.continued(replace(video, seconds=seconds, seed=video.seed if seed is None else seed), prompts)

    def continued(self, video: VideoSpec, prompts: tuple[Prompt, ...] = (), negative: Tensor | None = None) -> Request:
        """The request that goes on from this run to make `video`.

        New prompts take the place of those that the run has not reached. Their times count from the
        video's start, and one that is due already takes over at once.
        """
        self.check_fits(video)
        negative = self.negative if negative is None else negative
        prompts = self._retake_prompts(prompts) if self.later_from else self._prompts_then(prompts)
        return Request.of(
            video, prompts, given=self.held, past=self.past, pins=self.pins, negative=negative, source=self.source
        )

    def check_fits(self, video: VideoSpec) -> None:
        name, made = self.name, _settings(self.video)
        if video.size != self.video.size:
            raise RecapError("{} is a {}x{} video, not {}x{}.".format(name, *self.video.size, *video.size))
        for key, value in _settings(video).items():
            if made[key] != value:
                was, now = ("unset" if one is None else one for one in (made[key], value))
                raise RecapError(
                    f"{name} was made with {key.replace('_', ' ')} {was}, not {now}. "
                    "Use the same settings. To change them midway, start from the run's latents instead."
                )
        if video.blocks < (held := max(self.blocks, self.later_from + len(self.later))):
            raise RecapError(
                f"{name} already holds {video.backbone.time_of(held):.2f} s, and the length asked for is only "
                f"{video.seconds:g} s. The length is the total, the finished part included."
            )

    def _prompts_then(self, new: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        if not new:
            return self.prompts
        block_at, now = self.video.backbone.block_at, self.blocks
        old = tuple(prompt for prompt in self.prompts if block_at(prompt.seconds) < now)
        later = tuple(prompt for prompt in new if block_at(prompt.seconds) >= now)
        due = sorted((prompt for prompt in new if block_at(prompt.seconds) <= now), key=lambda p: p.seconds)
        if not due or block_at(due[-1].seconds) == now:
            return old + later
        if _same(due[-1].embeds, old[-1].embeds) and due[-1].seed == old[-1].seed:
            return old + later
        return (*old, replace(due[-1], seconds=self.seconds), *later)

    def _retake_prompts(self, new: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        """The shot keeps the cut and the image that open it, and the shots that are kept their own prompts."""
        block_at, now, end = self.video.backbone.block_at, self.blocks, self.later_from
        own, wanted = self.video.schedule(self.prompts), self.video.schedule(new or self.prompts, now)
        shot = {block: prompt for block, prompt in wanted.items() if now <= block < end}
        old = own[max(block for block in own if block <= now)]
        words = wanted.get(max((block for block in wanted if block <= now), default=-1), old)
        if now in own:
            image = words.opening if now in wanted and words.opening is not None else old.opening
            shot[now] = replace(words, seconds=old.seconds, cut=old.cut, scene=old.scene, opening=image)
        elif now not in wanted and not (_same(words.embeds, old.embeds) and words.seed == old.seed):
            shot[now] = replace(words, seconds=self.seconds, cut=False, scene=False, opening=None)  # after a start
        return (*(prompt for prompt in self.prompts if not now <= block_at(prompt.seconds) < end), *shot.values())


def with_pins(request: Request, pins: Sequence[Pin]) -> Request:
    """The request with these pins. A continued run keeps those of its own that its finished part depends on.

    As with prompts, new ones take the place of those that it has not reached, and one that is due starts at once.
    """
    if not pins or request.past is None:
        return replace(request, pins=tuple(pins)) if pins else request
    past, backbone = request.past, request.backbone
    begun = [pin for pin in request.pins if backbone.block_at(pin.seconds) in past.blocks]

    def alike(new: Pin, old: Pin) -> bool:
        texts = request.text_of(replace(new, seconds=old.seconds)), request.text_of(old)
        return new.patches.equal(old.patches) and new.tiles.equal(old.tiles) and _same(*texts)

    added = [pin for pin in pins if not any(alike(pin, old) for old in begun)]
    now = backbone.time_of(past.resumes)
    return replace(request, pins=(*begun, *(replace(pin, seconds=max(pin.seconds, now)) for pin in added)))


def _settings(video: VideoSpec) -> dict[str, Any]:
    """Those that a continuation must keep."""
    backbone = video.backbone
    return {"backbone": backbone.name, "block": backbone.block} | (helios_facts(backbone) or {}) | asdict(video.memory)


def _same(new: Tensor, old: Tensor) -> bool:
    new, old = (fit_embeds(embeds, old.shape[-1]) for embeds in (new, old))
    return bool((new - old).norm() <= SAME_PROMPT * old.norm())
