"""A run that reuses stored blocks against a fresh one."""

import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from recap_core.errors import RecapError
from recap_core.files.blocks import block_path
from recap_core.generate import generate
from recap_core.journal import Journal
from recap_core.memory import MemorySettings
from recap_core.memory.policy import BASELINE
from recap_core.notes import notes
from recap_core.novelty.unseen import UnseenScorer
from recap_core.presets import LONGLIVE, SELF_FORCING, TWO_STEPS
from recap_core.request import Prompt, Tuning
from recap_core.request.inputs import Source
from recap_core.runs import HEAD, Run
from recap_core.runs.keys import block_keys
from recap_core.runs.store import RunStore
from recap_core.timeline import encode_timeline, parse_timeline
from recap_core.vae.stream import build_decoder
from recap_core.vae.tiny import TinyDecoder
from tests import golden_cases as golden
from tests import small_models
from tests.directing.conftest import film
from tests.directing.test_pins import pin

A, B, C = (golden.embeds(f"prompt.{number}") for number in range(3))
ROUNDS = int(os.environ.get("RECAP_REUSE_ROUNDS", "2"))


def small(**changes):
    return small_models.request(**{"width": 32, "height": 32} | changes)


def press_run(models, request, store, video, cancel_after=None):
    """As a sampler does. Gives the result, how many blocks were reused, and how often each stage began."""
    keys, stages = block_keys("weights", models, request, Tuning()), Counter()
    request = replace(request, reused=store.longest_beginning(keys, request.video.block_size))

    def on_stage(stage):
        stages[stage] += 1
        if stages.total() == cancel_after:
            raise KeyboardInterrupt

    with Journal(store.folder / video.stem, keep=True, keys=keys, tell=lambda _: None) as journal:
        return generate(models, request, video, journal=journal, on_stage=on_stage), len(request.reused), stages


def edited(request, draw):
    prompts, at = list(request.prompts), draw.randrange(len(request.prompts))
    marks = {"embeds": draw.choice([A, B, C]), "seed": draw.choice([None, 1, 2]), "cut": draw.random() < 0.5}
    marks["scene"], length = not prompts[at].scene, request.backbone.block
    if at:
        marks["opening"] = golden.draw(f"still {draw.randrange(2)}", 16, length, 4, 4)
    name = draw.choice(list(marks))
    prompts[at] = replace(prompts[at], **{name: marks[name]})
    edits = [{"prompts": tuple(prompts)}] * 5 + [{"pictures": draw.randrange(34, 130)}] * 3
    if request.video.has_bank:
        added = replace(pin(block=length), latents=golden.draw("pin", 16, length, 4, 4), seconds=draw.uniform(0, 8))
        edits += [{"pins": (added, *request.pins[: draw.randrange(3)])}] * 3
    return replace(request, **draw.choice([*edits, {"seed": draw.randrange(2)}]))


def killed(store, draw):
    """A kill leaves the last files unwritten, and a failing disk one of them cut short."""
    for run in store.folder.glob("*.run"):
        blocks = sorted(run.glob("block-*"))
        for path in blocks[draw.randrange(len(blocks) + 1) :]:
            half = path.read_bytes()[:500]
            path.unlink()
            if draw.random() < 0.3:
                path.write_bytes(half)


@pytest.fixture(scope="module")
def quick(models):
    """With the tiny decoder, which reaches back over fewer latent frames than these videos have."""
    return replace(models, decoder=build_decoder(golden.seeded_weights(TinyDecoder), golden.CPU, torch.float32))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_after_any_edits_cancels_and_kills_a_reused_run_equals_a_fresh_one(models, quick, tmp_path, seed):
    draw, store, reused, models = random.Random(seed), RunStore(tmp_path / "runs", 1e9), 0, (quick, models)[seed % 2]
    models = replace(models, scorer=UnseenScorer) if seed % 3 == 1 else models
    kinds = [{}, {"backbone": LONGLIVE}, {"given": golden.draw("given", 16, 6, 4, 4)}, {"backbone": TWO_STEPS}]
    kinds += [{"memory": replace(BASELINE, policy=policy)} for policy in ("deep-forcing", "memrope")]
    prompts = (Prompt(A), Prompt(B, 2), Prompt(C, 5, scene=True), Prompt(A, 6.5, cut=True))
    request = small(prompts=prompts, pictures=120, **kinds[seed // 2 % len(kinds)])
    for step in range(4):
        if draw.random() < 0.4:
            with suppress(KeyboardInterrupt):
                press_run(models, request, store, tmp_path / f"stopped{step}.mp4", draw.randrange(1, 90))
        if draw.random() < 0.3:
            killed(store, draw)
        found, blocks, _ = press_run(models, request, store, tmp_path / f"{step}.mp4")
        if blocks:
            fresh = generate(models, request, tmp_path / "fresh.mp4", overwrite=True, journal=False)
            assert torch.equal(found.latents, fresh.latents) and torch.equal(found.trace.scores, fresh.trace.scores)
            assert torch.equal(found.trace.until, fresh.trace.until)
            assert (tmp_path / f"{step}.mp4").read_bytes() == (tmp_path / "fresh.mp4").read_bytes()
        request, reused = edited(request, draw), reused + blocks
    assert reused


def test_a_reused_block_gets_only_its_clean_pass_and_a_whole_video_nothing(quick, tmp_path):
    store, request = (
        RunStore(tmp_path / "runs", 1e9),
        small(pictures=117, prompts=(Prompt(A), Prompt(B, golden.at(24)))),
    )
    press_run(quick, request, store, tmp_path / "first.mp4")
    request = replace(request, prompts=(Prompt(A), Prompt(C, golden.at(24))))
    _, reused, stages = press_run(quick, request, store, tmp_path / "second.mp4")
    assert (reused, stages["denoise"], stages["novelty"], stages["clean pass"]) == (8, 2 * 4, 2, 9)
    assert stages["decode"] == 2 + 3  # the decoder reaches 8 latent frames back from the last reused one
    _, reused, stages = press_run(quick, request, store, tmp_path / "third.mp4")
    assert reused == 10 and stages.keys() == {"recall", "collect"}
    assert (tmp_path / "third.mp4").read_bytes() == (tmp_path / "second.mp4").read_bytes()


def test_a_continued_run_is_spared_as_much_and_another_vae_decodes_it_again(models, quick, tmp_path):
    with Journal(tmp_path / "first", keep=True) as journal:
        generate(quick, small(pictures=93), tmp_path / "first.mp4", journal=journal)
    for decoding, decoded in ((quick, 1 + 3), (models, 9)):
        stages, request = [], Run.load(journal.folder).resume(pictures=105)
        generate(decoding, request, tmp_path / "longer.mp4", on_stage=stages.append, overwrite=True)
        assert [stages.count(stage) for stage in ("denoise", "novelty", "decode")] == [4, 1, decoded]


def test_whatever_could_change_a_block_changes_its_key_and_those_after(models):
    request, faint = small_models.request(pictures=33, width=64, height=48), A.clone()
    faint[3, 5] = torch.nextafter(faint[3, 5], torch.tensor(9.0))
    footage = golden.draw("footage", 16, 9, 6, 8)

    def shared(weights="weights", other=models, base=request, **changes):
        keys = (
            block_keys("weights", models, base, Tuning()),
            block_keys(weights, other, replace(base, **changes), Tuning()),
        )
        same = [a == b for a, b in zip(*keys, strict=False)]
        assert same == sorted(same, reverse=True)
        return sum(same)

    assert shared(pictures=900) == shared(prompts=(Prompt(A, label="Line 1", text="A"),)) == 3
    assert shared(prompts=(Prompt(A), Prompt(A, golden.at(6), seed=4))) == 2
    assert shared(prompts=(Prompt(A), Prompt(A, golden.at(3), cut=True))) == 1
    assert shared("others") == shared(other=small_models.models(dtype=torch.bfloat16)) == 0
    misses = [
        {"prompts": (Prompt(faint),)},
        {"seed": 1},
        {"memory": MemorySettings(bank_frames=0.9)},
        {"pins": (pin(),)},
    ]
    misses += [{"given": footage[:, :3]}, {"source": Source(footage, 0.5)}, {"backbone": replace(SELF_FORCING, sink=2)}]
    assert [shared(**changes) for changes in misses] == [0] * len(misses)
    assert shared(base=replace(request, given=footage[:, :6]), given=footage[:, [0, 1, 2, 3, 4, 4]]) == 1


def test_the_oldest_runs_go_but_none_that_is_wanted_or_renamed(models, tmp_path, caplog):
    store = RunStore(tmp_path / "runs", 1e9)
    for seed in range(5):
        press_run(models, small(pictures=9, seed=seed), store, tmp_path / f"{seed}.mp4")
        os.utime(store.folder / f"{seed}.run" / HEAD, (seed, seed))
    size = sum(file.stat().st_size for file in (store.folder / "4.run").iterdir())
    (store.folder / "0.run").rename(store.folder / "0 good.run")
    Run.load(store.folder / "2.run").save(tmp_path / "saved.run")
    replace(store, limit=2.5 * size).prune({store.folder / "1.run"})
    assert sorted(run.stem for run in store.folder.iterdir()) == ["0 good", "1", "4"]
    assert caplog.text.count("Deleted the run") == 2 and len(list(tmp_path.glob("*.mp4"))) == 5
    assert Run.load(tmp_path / "saved.run").blocks == 1


def test_blocks_that_a_kill_left_without_a_head_go_once_they_are_old(tmp_path):
    block = block_path(tmp_path, 0).name
    for name, files, old in (("a", [block], True), ("b", [block], False), ("c", [block, "notes.txt"], True)):
        (run := tmp_path / f"{name}.run").mkdir()
        for file in files:
            (run / file).touch()
        os.utime(run, (0, 0) if old else None)
    RunStore(tmp_path, 1e9).prune(())
    assert sorted(run.stem for run in tmp_path.iterdir()) == ["b", "c"]


def test_a_lines_own_seed_changes_that_shot_and_not_the_noise_of_the_next(models):
    def latents(timeline, seed=3):
        prompts = encode_timeline(parse_timeline(timeline), lambda texts: [A] * len(texts))
        memory = replace(BASELINE, sink_frames=0)  # so that a cut forgets everything
        return generate(models, small(prompts=prompts, seed=seed, memory=memory)).latents.split(3, dim=1)

    plain, other = (latents("a\n0.5s cut: b\n1.3s cut: c", seed) for seed in (3, 7))
    for own in ("0.5s cut: seed 7: b", "0.5s [seed=7] cut: b"):
        assert all(map(torch.equal, latents(f"a\n{own}\n1.3s cut: c"), (plain[0], other[1], *plain[2:])))


def test_lines_past_the_end_are_a_note():
    prompts = encode_timeline(parse_timeline("a\n0:01 b\n0:30 c\n0:40 d"), lambda texts: [A] * len(texts))
    assert notes(small(prompts=prompts))[1:] == ["The video ends at 0:02.81, before line 3 of the timeline."]


@pytest.mark.parametrize(("seconds", "shot"), [(0.2, range(1)), (1.5, range(1, 3)), (3, range(3, 5))])
def test_a_retake_makes_one_shot_again_and_keeps_the_others(models, tmp_path, seconds, shot):
    prompts = (Prompt(A), Prompt(B, golden.at(3), cut=True), Prompt(C, golden.at(9), cut=True))
    request = small(prompts=prompts, pictures=57, seed=1)
    whole, _, run = film(models, request, tmp_path / "whole")
    again, frames, stored = film(models, run.retaken(seconds).resume(seed=2), tmp_path / "again")
    same = map(torch.equal, again.latents.split(3, 1), whole.latents.split(3, 1))
    assert list(same) == [index not in shot for index in range(5)]

    # It is the video that starts with these latents: decoded and scored across the new cut, not copied.
    started, started_frames, _ = film(models, replace(request, given=again.latents), tmp_path / "started")
    assert torch.equal(frames, started_frames) and torch.equal(again.trace.scores, started.trace.scores)
    assert [stored.resume().seed_at(index) for index in range(shot.stop)] == [1 + (n in shot) for n in range(shot.stop)]
    assert torch.equal(generate(models, run.retaken(seconds).resume()).latents, whole.latents)
    reworded = run.retaken(seconds).resume((Prompt(golden.embeds("new")),)).prompts_by_block
    assert [(prompt.cut, torch.equal(prompt.embeds, golden.embeds("new"))) for prompt in reworded.values()] == [
        (start > 0, start == shot.start) for start in (0, 1, 3)
    ]


def test_a_run_whose_file_changes_after_it_was_opened_is_refused(models, tmp_path):
    one, other = (film(models, small(pictures=9, seed=seed), tmp_path / str(seed))[2] for seed in (1, 2))
    block_path(tmp_path / "2.run", 0).replace(block_path(tmp_path / "1.run", 0))
    for run, complaint in ((one, "has changed since it was opened"), (other, "has gone from")):
        with pytest.raises(RecapError, match=complaint):
            generate(models, run.resume(pictures=21))


def test_running_out_of_memory_is_not_called_damage(models, tmp_path, monkeypatch):
    film(models, small(pictures=9), tmp_path / "whole")
    monkeypatch.setattr("recap_core.files.blocks.check_tensor", lambda *_: torch.empty(2**60, dtype=torch.int8))
    with pytest.raises(RuntimeError, match="allocate"):
        Run.load(tmp_path / "whole.run")


def test_finishing_early_gives_the_shorter_video(models, tmp_path):
    blocks = []
    early = generate(models, small(), tmp_path / "early.mp4", on_block=blocks.append, finish=lambda: len(blocks) == 2)
    short = generate(models, small(pictures=21), tmp_path / "short.mp4")
    assert torch.equal(early.latents, short.latents) and torch.equal(early.trace.until, short.trace.until)
    assert (tmp_path / "early.mp4").read_bytes() == (tmp_path / "short.mp4").read_bytes()
