"""Teaches the transformer its four denoising steps directly, with no larger model to distil.

Where the window shows a ball, the target has its colours. Where it does not, plain regression would give
a grey blur, so the noise is made to choose: step 1 aims at grey, step 2 learns to turn opposite noises
into opposite colours (`Lessons.twins`), and steps 3 and 4 aim at the colours nearest to their input.
"""

import random
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from recap_core.mini import world
from recap_core.presets import FOUR_STEPS

from .examples import Batch, Example, Examples, Layout, chance
from .optimise import Weights, optimise
from .student import GRID, Past, Student, Window, prompt_rows

STEPS, STOP_AT = 6000, 0.75
BATCH = 8
ROTA: tuple[Layout | None, ...] = (  # None stands for twins
    ("cut", "full", None, "cut", "first", None, "full", "cut", None, "full", "cut")
)
TWIN_LAYOUTS: tuple[Layout, ...] = ("cut", "cut", "cut", "cut", "cut", "full", "full", "first")
HUES = world.RING_COLOURS - world.GREY
HUE_PLANE = torch.linalg.qr(HUES[:2].T).Q


def train_backbone(steps: int = STEPS) -> Iterator[Weights]:
    student = Student()
    matrices = [p for p in student.net.blocks.parameters() if p.ndim == 2]
    return optimise(student.net, matrices, Lessons(student).loss_at, steps, STOP_AT)


class Lessons:
    def __init__(self, student: Student) -> None:
        self._student, self._examples = student, Examples()
        self._open: dict[Layout, list[Example]] = {}
        self._spread = 1e-3 * torch.eye(2)  # the covariance of the twins' differences in hue

    def loss_at(self, step: int) -> Tensor:
        layout = ROTA[step % len(ROTA)]
        return self.denoise(layout) if layout else self.twins(random.choice(TWIN_LAYOUTS))

    def denoise(self, layout: Layout) -> Tensor:
        """Take each open example one step further."""
        examples = self._open.setdefault(layout, [])
        examples += [self._examples.draw(layout) for _ in range(BATCH - len(examples))]
        batch = Batch(examples)
        known, step = batch["known"], batch["step"]
        sigmas = torch.tensor(FOUR_STEPS)[step]
        sigma = sigmas.view(-1, 1, 1, 1, 1)
        guesses = torch.stack([example.guess for example in examples])
        noisy = guesses.lerp(torch.randn(guesses.shape), sigma)

        ring, centre = batch.ball_sums(world.to_sketches(noisy) - 0.5 - (world.GREY - 0.5) * (1 - sigma))
        ring = torch.where(known, batch["ring"], (ring @ HUES.T).argmax(1))
        centre = torch.where(known, batch["centre"], centre.sum(1) > 0)
        colours = world.ball_colours(ring, centre)
        colours[~known & (step == 0)] = world.GREY

        guesses = self._predict(batch, layout, noisy, sigmas, colours, twins=False)
        errors = (guesses - batch.block(colours)).square().flatten(1).mean(1)
        self._open[layout] = []
        for index, example in enumerate(examples):
            example = replace(example, guess=guesses[index].detach(), step=example.step + 1)
            if example.step == len(FOUR_STEPS):
                finished = replace(example, ring=int(ring[index]), centre=int(centre[index]))
                self._examples.keep(finished, layout, errors[index].item())
            elif not (example.step == 1 and example.known and chance(0.45)):  # copying is learnt in step 1
                self._open[layout].append(example)
        left_to_twins = batch["in_block"] & ~known & (step == 1)
        return ((errors + 0.01).sqrt() * ~left_to_twins).mean()

    def twins(self, layout: Layout) -> Tensor:
        """Step 2 of a new ball, with a noise and its negative: widen whatever difference that makes."""
        examples: list[Example] = []
        while len(examples) < BATCH // 2:
            example = self._examples.draw(layout)
            if example.in_block and not example.known:
                examples.append(example)
        batch = Batch(2 * examples)
        colours = torch.full((BATCH, 2, 3), world.GREY)
        grey = batch.block(colours)
        noise = torch.randn(grey[: BATCH // 2].shape)
        noisy = grey.lerp(torch.cat([noise, -noise]), FOUR_STEPS[1])
        guesses = self._predict(batch, layout, noisy, torch.full((BATCH,), FOUR_STEPS[1]), colours, twins=True)

        sketches = world.to_sketches(guesses.detach())
        ring, centre = batch.ball_sums(sketches - sketches.roll(BATCH // 2, 0))
        hue = ring @ HUE_PLANE / batch.ball_sums(torch.ones_like(sketches))[0][:, :1]
        self._spread.lerp_(hue.T @ hue / BATCH, 0.05)
        rare_first = hue @ torch.linalg.inv(self._spread + 1e-6 * torch.eye(2))  # or two hues take over
        colours = world.ball_colours((rare_first @ HUE_PLANE.T @ HUES.T).argmax(1), (centre.sum(1) > 0).long())
        return (guesses - batch.block(colours)).square().mean()

    def _predict(
        self, batch: Batch, layout: Layout, noisy: Tensor, sigmas: Tensor, colours: Tensor, twins: bool
    ) -> Tensor:
        student, scene, side = self._student, batch["scene"], batch["side"]
        rows = prompt_rows(scene, batch["in_block"] * side)
        if layout == "first":
            return student.predict(noisy, sigmas, rows, Window((0, 1, 2)))

        shared = torch.arange(BATCH) % (BATCH // 2 if twins else BATCH)  # twins differ in their noise alone
        sink, prior = batch.context(colours)[shared].split([1, 2], dim=2)
        sink_rows = prompt_rows(scene, batch["in_sink"] * torch.randint(1, 3, (BATCH,)))
        if twins or chance(0.25):
            past = student.remember(sink, sink_rows, Window((0,)))
        else:
            past = self._remember_in_mid_video(batch, sink, sink_rows, colours)
        past_times: tuple[int, ...] = (0,)
        if layout == "full":
            window = Window(random.choice([(2, 3), (4, 5)]), past_times, past)
            recent = student.remember(prior, prompt_rows(scene, batch["in_prior"] * side), window)
            past = [
                (torch.cat([k, later_k], 1), torch.cat([v, later_v], 1))
                for (k, v), (later_k, later_v) in zip(past, recent, strict=True)
            ]
            past_times = (0, 1, 2)
        bias = _sink_bias(latent_frames=len(past_times) + 3)[shared]
        return student.predict(noisy, sigmas, rows, Window((3, 4, 5), past_times, past, bias))

    def _remember_in_mid_video(self, batch: Batch, latent_frame: Tensor, rows: Tensor, colours: Tensor) -> Past:
        """The keys and values that a latent frame would have had later on, beside a neighbour and an empty sink."""
        with torch.no_grad():
            empty = world.to_latents(world.scenery(world.SCENE_COLOURS[:, None]))
            scenes = torch.arange(len(empty))
            sinks = self._student.remember(empty, prompt_rows(scenes, 0 * scenes), Window((0,)))
        time, later = random.choice((2, 3, 4)), random.choice((-1, 1))
        window = Window((time, time + later), (0,), [(k[batch["scene"]], v[batch["scene"]]) for k, v in sinks])
        written = self._student.remember(torch.cat([latent_frame, batch.sink(colours, later)], dim=2), rows, window)
        return [(k[:, : GRID.tokens], v[:, : GRID.tokens]) for k, v in written]


def _sink_bias(latent_frames: int) -> Tensor:
    """Most examples weigh the sink by 0.5 to 6, and each of its patches a little differently."""
    each = (BATCH, 1, 1, 1)
    bias = 2.5 * torch.rand(each) - 0.7 + torch.rand(each) * torch.randn(BATCH, 1, 1, GRID.tokens)
    return torch.nn.functional.pad(bias * (torch.rand(each) < 0.7), (0, (latent_frames - 1) * GRID.tokens))
