"""A causal Wan backbone, block by block: recall, denoise, remember, decode and score."""

from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..devices import upload
from ..errors import RecapError
from ..geometry import LATENT_CHANNELS, frames_in
from ..model.cache import KVCache, OffloadedKVCache, Tapped
from ..model.compiled import CompiledTrunk
from ..model.forward import Context, TextKV
from ..model.meter import AttentionMeter
from ..model.routes import ROUTES, choose_route
from ..model.text import fit_embeds
from ..request import Models, Prompt, Request, Tuning, pinnable
from ..vae.stream import DecoderStream
from .block import Block, StageHook
from .fit import place


def causal_blocks(
    models: Models, request: Request, tuning: Tuning, on_stage: StageHook
) -> Generator[Block, None, None]:
    run = _Run(models, request, tuning, on_stage)
    try:
        run.pin()
        for index in range(request.blocks):
            yield run.block(index)
    finally:
        vars(run).clear()  # a traceback that outlives the run must not keep its gigabytes alive


def noise(seed: int, block: int, step: int, size: tuple[int, ...]) -> Tensor:
    """Each step of each block has its own stream, the same on every device and at any video length."""
    return torch.from_numpy(np.random.default_rng([seed, block, step]).standard_normal(size, dtype=np.float32))


class _Run:
    """The state of one video."""

    def __init__(self, models: Models, request: Request, tuning: Tuning, on_stage: StageHook) -> None:
        self.request, self.backbone, self.on_stage = request, request.backbone, on_stage
        model = self.model = models.transformer
        self.device = model.device
        width = model.shape.text_dim
        self.prompts = {
            at: replace(p, embeds=fit_embeds(p.embeds, width)) for at, p in request.prompts_by_block.items()
        }
        self.memory, self.seeds = request.start_memory(), request.seeds
        placement = place(models, request, tuning)
        self.decode = models.decoder and DecoderStream(models.decoder, placement.decoder_in_ram)
        self.scorer = None
        if self.memory.bank and (request.scores is None or len(request.scores) < request.latent_frames):
            if not (models.scorer and models.decoder):
                raise RecapError("The bank needs a VAE and a flow method to score patches.")
            self.scorer = models.scorer(request.seed)

        compiled = tuning.compile and not placement.cache_in_ram
        self.cache = (OffloadedKVCache if placement.cache_in_ram else KVCache)(
            model.shape,
            request.grid,
            self.memory.capacity,
            model.device,
            model.dtype,
            route=ROUTES[choose_route(model.device, model.dtype)],
            padded=compiled,
        )
        if compiled:
            self.model = replace(model, trunk=CompiledTrunk(self.cache, self.backbone.block * request.grid.tokens))
        sigmas = {0.0, *self.backbone.sigmas, *self.backbone.first_sigmas}
        self.modulations = {sigma: model.modulation([sigma]) for sigma in sigmas}
        self.side_stream = torch.cuda.Stream(self.device) if tuning.overlap and self.device.type == "cuda" else None
        self.measure_attention = tuning.measure_attention
        self.meter: AttentionMeter | None = None
        self.text: TextKV = []
        self.recent = torch.empty(LATENT_CHANNELS, 0, *request.grid.latent_size, device=self.device)

    def pin(self) -> None:
        """Give each pin's block a clean pass, from which the bank takes its patches."""
        embeds = None
        for pin in self.request.pins:
            if (wanted := self.prompts[0].embeds if pin.embeds is None else pin.embeds) is not embeds:
                embeds, self.text = wanted, self.model.read_text(fit_embeds(wanted, self.model.shape.text_dim))
            pinnable(self.memory).pin(self.cache, pin.patches)
            self._remember(upload(pin.latents.float().contiguous(), self.device))

    def block(self, index: int) -> Block:
        request, frames = self.request, self.backbone.block
        first = index * frames
        self.on_stage("recall")
        if index in self.prompts:
            self._change_prompt(self.prompts[index], first)
        self.memory.recall(self.cache, first, frames)

        if request.given is not None and first < request.given_latent_frames:
            if first >= min(self.seeds):
                self._denoise(index, replay=True)
            latents = upload(request.given[:, first : first + frames].float().contiguous(), self.device)
        else:
            latents = self._denoise(index)
        if self.backbone.recache:
            self.recent = torch.cat([self.recent, latents], 1)[:, -self.memory.capacity // request.grid.tokens :]

        beside = self._fork()
        if index < request.blocks - 1:
            self._remember(latents)
        with beside:
            return self._finish(index, first, latents)

    def _change_prompt(self, prompt: Prompt, first: int) -> None:
        self.text = self.model.read_text(prompt.embeds)
        if prompt.cut:
            self.memory.cut()
            self.recent = self.recent[:, :0]
        elif self.recent.shape[1]:
            start = self.memory.rewind(first, self.recent.shape[1])
            if start < first:
                self.memory.recall(self.cache, start, first - start)
                self._remember(self.recent[:, start - first :])

    def _denoise(self, index: int, replay: bool = False) -> Tensor:
        """Predict the clean block, mix it with fresh noise at the next level, and predict again.

        A replay knows the result, and runs only the steps that the memory learns from: with RECAP, none.
        """
        backbone, first = self.backbone, index * self.backbone.block
        size = (LATENT_CHANNELS, backbone.block, *self.request.grid.latent_size)
        sigmas = backbone.first_sigmas if first == min(self.seeds) else backbone.sigmas
        seed = self.seeds[max(frame for frame in self.seeds if frame <= first)]
        clean = torch.zeros(size, device=self.device)
        for step, sigma in enumerate(sigmas):
            context = self._context(step)
            if replay and context is self.cache:
                break
            self.on_stage("denoise")
            noisy = (1 - sigma) * clean + sigma * upload(noise(seed, index, step, size), self.device)
            if self.measure_attention and step == len(sigmas) - 1:
                context = self.meter = AttentionMeter(context, self.cache)
            clean = noisy - sigma * self.model.velocity(noisy[None], self.modulations[sigma], self.text, context)[0]
        return clean

    def _remember(self, latents: Tensor) -> None:
        self.on_stage("clean pass")
        self.model.remember(latents[None], self.modulations[0.0], self.text, self._context(None))

    def _context(self, step: int | None) -> Context:
        self.cache.keeping = step is None
        tap = self.memory.tap(self.cache, step)
        return Tapped(self.cache, tap) if tap else self.cache

    def _fork(self) -> AbstractContextManager[object]:
        """A place for work that waits for what is queued now, but not for what is queued later."""
        if self.side_stream is None:
            return nullcontext()
        self.side_stream.wait_stream(torch.cuda.current_stream(self.device))
        return torch.cuda.stream(self.side_stream)

    def _finish(self, index: int, first: int, latents: Tensor) -> Block:
        """Decode, score and copy out. The host first waits for the device here."""
        request, end = self.request, first + self.backbone.block
        pictures = scores = turnover = None
        if self.decode:
            self.on_stage("decode")
            pictures = self.decode(latents)
        if self.scorer and pictures is not None:
            self.on_stage("novelty")
            scores = self.scorer(pictures)

        self.on_stage("collect")
        latents = latents.cpu()
        self._check_finite(bool(latents.isfinite().all()), "backbone", index)
        if self.decode and pictures is not None:
            self._check_finite(bool(self.decode.finite), "VAE", index)
            pictures = pictures[: request.pictures - frames_in(first)].cpu()
        if self.memory.bank:
            if request.scores is not None and len(request.scores) >= end:
                scores = request.scores[first:end]
            assert scores is not None
            turnover = self.memory.observe(first, scores)
        return Block(index, first, latents, pictures, scores, turnover, self.meter.shares() if self.meter else None)

    def _check_finite(self, finite: bool, part: str, index: int) -> None:
        if not finite:
            overflow = "float16 overflowed, so use bfloat16 or float32; or " * (self.model.dtype == torch.float16)
            raise RecapError(
                f"The {part} gave NaN or infinity in block {index + 1} of {self.request.blocks}: "
                f"{overflow}its weights or a LoRA are damaged."
            )
