"""A causal Wan backbone, block by block: recall, denoise, decode, score and remember."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..devices import upload
from ..errors import RecapError
from ..files import damage_named
from ..files.blocks import BlockRecord
from ..geometry import frames_in
from ..model.backends import BACKENDS
from ..model.cache import KVCache, Pass
from ..model.forward import Context, TextKV
from ..model.meter import AttentionMeter
from ..model.offload import OffloadedKVCache
from ..model.text import fit_embeds
from ..model.transfers import download
from ..request import Models, Prompt, Request, Tuning
from ..request.inputs import first_step, pinnable
from ..vae.stream import DecoderStream
from ..visual.tiles import shrunk
from .block import Block, StageHook
from .fit import place
from .noise import NoiseAhead
from .replay import plan_replay
from .solvers import SOLVERS


def causal_blocks(
    models: Models, request: Request, tuning: Tuning, on_stage: StageHook, frames_from: int
) -> Generator[Block, None, None]:
    run = _Run(models, request, tuning, on_stage, frames_from)
    try:
        run.pin()
        for index in range(request.blocks):
            yield run.block(index)
    finally:
        vars(run).clear()  # a traceback that outlives the run must not keep its gigabytes alive


class _Run:
    """The state of one video."""

    def __init__(self, models: Models, request: Request, tuning: Tuning, on_stage: StageHook, frames_from: int) -> None:
        self.request, self.backbone, self.on_stage = request, request.backbone, on_stage
        model = self.model = models.transformer
        self.device = model.device
        width = model.shape.text_dim
        self.prompts = {at: replace(p, embeds=fit_embeds(p.embeds, width)) for at, p in request.prompts_as_read.items()}
        self.memory, self.frames_from = request.start_memory(), frames_from
        # Clean passes serve only the blocks that are still to be made.
        self.last_made = max((index for index in range(request.blocks) if index not in request.known), default=-1)
        backend = models.backend(request.memory)
        placement = place(models, request.video, tuning, request.pinned_patches)
        self.decode = models.decoder and DecoderStream(models.decoder, placement.decoder)
        self.scorer = None
        self.replay = plan_replay(request, frames_from, models.decoder.reach if models.decoder else 0)
        if self.replay.score < request.blocks:
            if not (models.scorer and models.decoder):
                raise RecapError("The bank needs a VAE and a flow method to score patches.")
            self.scorer = models.scorer(request.seed, request.memory.bank_frames)

        size = (model.shape, request.grid, self.memory.capacity, model.device, model.dtype)
        self.cache = (
            OffloadedKVCache(*size, in_ram=placement.cache_layers, backend=BACKENDS[backend])
            if placement.cache_layers
            else KVCache(*size, backend=BACKENDS[backend])
        )
        sigmas = {0.0, *self.backbone.sigmas, *self.backbone.first_sigmas}
        self.modulations = {sigma: model.modulation([self.backbone.told(sigma)]) for sigma in sigmas}
        self.noise = NoiseAhead(request.video.block_size)
        self.measure_attention = tuning.measure_attention
        self.meter: AttentionMeter | None = None
        self.text: TextKV = []
        self.recent = torch.empty(self.backbone.channels, 0, *request.grid.latent_size, device=self.device)

    def pin(self) -> None:
        """Give each pin's block a clean pass, from which the bank takes its patches."""
        embeds = None
        for block, pins in reversed(self.request.pins_by_block.items()):
            for pin in pins if block <= self.last_made else ():
                if (wanted := self.request.text_of(pin)) is not embeds:
                    embeds, self.text = wanted, self.model.read_text(fit_embeds(wanted, self.model.shape.text_dim))
                clean_pass = partial(self._remember, upload(pin.latents.float().contiguous(), self.device))
                pinnable(self.memory).pin(self.cache, pin.patches, block * self.backbone.block, clean_pass)

    def block(self, index: int) -> Block:
        request, length = self.request, self.backbone.block
        kept = request.known[index].read() if index in request.known else None
        self.on_stage("recall")
        if index in request.scenes:  # the bank's shares go on after the last block that is made
            self.memory.scene(index * length)
        if index <= self.last_made:
            if index in self.prompts:
                self._change_prompt(self.prompts[index], index * length)
            self.memory.recall(self.cache, index * length, length)

        self.meter = None
        if kept is None:
            latents = self._denoise(index)
        else:
            if min(request.seeds) <= index * length and index < self.last_made:
                self._denoise(index, replay=True)
            latents = upload(kept.latents.contiguous(), self.device)
        if self.backbone.recache:
            self.recent = torch.cat([self.recent, latents], 1)[:, -self.memory.capacity // request.grid.tokens :]

        # The clean pass comes last, so that the device is busy with it while the CPU sees to the finished block.
        collect = self._decode_and_score(index, latents, kept)
        if index < self.last_made:
            self._remember(latents)
        return collect()

    def _change_prompt(self, prompt: Prompt, first: int) -> None:
        self.text = self.model.read_text(prompt.embeds)
        if prompt.cut:
            self.memory.cut()
        if prompt.cut or prompt.scene:
            self.recent = self.recent[:, :0]
        elif self.recent.shape[1]:
            start = self.memory.rewind(first, self.recent.shape[1])
            if start < first:
                self.memory.recall(self.cache, start, first - start)
                self._remember(self.recent[:, start - first :])

    def _denoise(self, index: int, replay: bool = False) -> Tensor:
        """Predict the clean block at each noise level, from what the solver makes of the predictions before.

        A replay knows the result, and runs only the steps that the memory learns from: with RECAP, none.
        """
        request, backbone, seed = self.request, self.backbone, self.request.seed_at(index)
        sigmas = backbone.first_sigmas if index * backbone.block == min(request.seeds) else backbone.sigmas
        clean, skipped = torch.zeros(self.noise.size, device=self.device), 0
        if request.source and (footage := request.source.block(index, backbone.block)) is not None:
            clean, skipped = upload(footage.contiguous(), self.device), first_step(request.source.strength, len(sigmas))
        solver = SOLVERS[backbone.solver](sigmas, lambda step: upload(self.noise(seed, index, step), self.device))
        if (held := request.held_in(index)) is not None:
            held = upload(held.float().contiguous(), self.device)
        for step, sigma in list(enumerate(sigmas))[skipped:]:
            tap = self.memory.tap(self.cache, step)
            if replay and tap is None:
                break
            self.on_stage("denoise")
            noisy, modulation = solver.noisy(step, clean), self.modulations[sigma]
            if held is not None:
                noisy = torch.cat([held, noisy[:, 1:]], dim=1)
                modulation = self.model.modulation([[0.0] + [backbone.told(sigma)] * (backbone.block - 1)])
            context: Context = Pass(self.cache, kept=False, tap=tap)
            if self.measure_attention and step == len(sigmas) - 1:
                context = self.meter = AttentionMeter(context, self.cache)
            clean = noisy - sigma * self.model.velocity(noisy[None], modulation, self.text, context)[0]
        return clean if held is None else torch.cat([held, clean[:, 1:]], dim=1)

    def _remember(self, latents: Tensor) -> None:
        self.on_stage("clean pass")
        context = Pass(self.cache, kept=True, tap=self.memory.tap(self.cache, None))
        self.model.remember(latents[None], self.modulations[0.0], self.text, context)

    def _decode_and_score(self, index: int, latents: Tensor, kept: BlockRecord | None) -> Callable[[], Block]:
        """Also start the copies to the CPU. The result collects them, and offers the block to the bank."""
        request, first = self.request, index * self.backbone.block
        end, scores, carried = first + self.backbone.block, None, None
        arriving = {"latents": download(latents)}
        if self.meter:
            arriving["shares"] = download(self.meter.shares())
        if self.decode and index >= self.replay.decode:
            self.on_stage("decode")
            frames = self.decode(latents)
            arriving["finite"] = download(torch.as_tensor(self.decode.finite))
            if index >= min(self.frames_from, self.replay.score):
                arriving["frames"] = download(frames[: request.pictures - frames_in(first)])
            if self.scorer and index >= self.replay.score:
                self.on_stage("novelty")
                if index in request.scenes:
                    self.scorer.new_scene()
                scores, carried = self.scorer(shrunk(frames, self.backbone.patch)), self.scorer.state()
            elif self.scorer and index == self.replay.score - 1 and kept and kept.carried is not None:
                with damage_named(f"The scorer's state in block {index + 1} of the run is damaged. Copy it again."):
                    self.scorer.restore(dict(kept.carried), shrunk(frames[-1], self.backbone.patch))
        if kept and kept.scores is not None:
            scores = kept.scores
        if self.memory.bank and request.scores is not None and len(request.scores) >= end:
            scores = request.scores[first:end]

        def collect() -> Block:
            self.on_stage("collect")
            arrived = {name: wait() for name, wait in arriving.items()}
            self._check_finite(bool(arrived["latents"].isfinite().all()), "backbone", index)
            self._check_finite(bool(arrived.get("finite", True)), "VAE", index)
            turnover = None if scores is None else self.memory.observe(first, scores)
            shares = kept.attention if kept else arrived.get("shares")
            return Block(
                index, first, arrived["latents"], arrived.get("frames"), scores, turnover, shares, carried, kept
            )

        return collect

    def _check_finite(self, finite: bool, part: str, index: int) -> None:
        if not finite:
            overflow = "float16 overflowed, so use bfloat16 or float32; or " * (self.model.dtype == torch.float16)
            raise RecapError(
                f"The {part} gave NaN or infinity in block {index + 1} of {self.request.blocks}: "
                f"{overflow}its weights or a LoRA are damaged."
            )
