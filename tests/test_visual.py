"""Views and figures of a trace, against a bank kept the slow way: a sorted list."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from recap_core.errors import RecapError
from recap_core.geometry import Grid
from recap_core.trace import Trace
from recap_core.video.reader import VideoReader
from recap_core.video.stills import cover
from recap_core.visual.inspect import native_size, trace_scores
from recap_core.visual.painter import EVICTED, KEPT, BankPainter
from recap_core.visual.report import check_length, describe, write_film, write_report
from recap_core.visual.tiles import EMPTY


def random_scores(seed, latents=12, rows=3, cols=5):
    rng = np.random.default_rng(seed)
    scores = 2.5 * rng.random((latents, rows, cols)) * (rng.random((latents, rows, cols)) < 0.3)
    return torch.from_numpy(scores).float()


def banks(scores, capacity):
    """The places held after each block, oldest first."""
    new = [tuple(place) for place in scores.nonzero().tolist()]
    ranked = sorted(new, key=lambda place: -scores[place])
    return [sorted([place for place in ranked if place[0] < end][:capacity]) for end in range(3, len(scores) + 3, 3)]


def colour(frame, row, col):
    return np.array([frame * 5 % 256, row * 40 % 256, col * 30 % 256], np.uint8)


def video(frames, rows=3, cols=5):
    """Each patch is flat, in a colour that says where it is and in which frame."""
    for number in range(frames):
        patches = np.array([[colour(number, row, col) for col in range(cols)] for row in range(rows)])
        yield patches.repeat(16, 0).repeat(16, 1)


def tile(frame, index):
    row, col = divmod(index, frame.shape[1] // 16)
    return frame[16 * row : 16 * row + 16, 16 * col : 16 * col + 16]


@pytest.mark.parametrize("seed", range(5))
def test_the_painter_outlines_what_is_admitted_and_nothing_else(seed):
    scores = random_scores(seed)
    held, painter = banks(scores, 9), BankPainter(trace_scores(scores.split(3), 0.6))
    for number, frame in enumerate(video(45)):
        latent, expected, untouched = (number + 3) // 4, frame.copy(), frame.copy()
        for place in held[latent // 3]:
            if place[0] == latent:
                patch = tile(expected, place[1] * 5 + place[2])
                patch[:] = KEPT if place in held[-1] else EVICTED
                patch[1:-1, 1:-1] = colour(number, *place[1:])
        assert np.array_equal(painter.paint(frame), expected)
        assert np.array_equal(frame, untouched)


@pytest.mark.parametrize("seed", range(5))
def test_the_mosaic_is_the_bank_after_every_block(seed):
    scores = random_scores(seed)
    held, painter = banks(scores, 9), BankPainter(trace_scores(scores.split(3), 0.6))
    for number, frame in enumerate(video(45)):
        painter.paint(frame)
        if number % 12 == 8:
            expected = [colour(4 * latent, row, col) for latent, row, col in held[number // 12]]
            mosaic = painter.mosaic()
            assert mosaic.shape == (32, 80, 3)
            for index, flat in enumerate(expected + [EMPTY] * (10 - len(expected))):
                assert (tile(mosaic, index) == flat).all()


def test_the_painter_refuses_a_video_of_another_size():
    with pytest.raises(RecapError, match="160x48, but the trace is of a 80x48"):
        BankPainter(Trace.blank(3, 3, Grid(3, 5))).paint(next(video(1, cols=10)))


@pytest.mark.parametrize("seed", range(8))
def test_the_figures_follow_the_bank(seed):
    scores = random_scores(seed, latents=20)
    held, facts = banks(scores, 22), describe(trace_scores(scores.split(3), 22 / 15))
    changes = [(set(now), set(before)) for now, before in zip(held, [[], *held], strict=False)]
    assert facts["fill"] == [len(now) for now in held]
    assert facts["admitted"] == [len(now - before) for now, before in changes]
    assert facts["evicted"] == [len(before - now) for now, before in changes]
    cutoffs = [min(float(scores[place]) for place in now) if len(now) == 22 else 0 for now in held]
    assert facts["cutoff"] == pytest.approx(cutoffs, abs=1e-3)
    for block, now in enumerate(held):
        entries = zip(facts["entries"]["patch"], facts["entries"]["until"], strict=True)
        found = [np.unravel_index(patch, scores.shape) for patch, until in entries if patch // 45 <= block < until]
        assert found == now


def test_the_report_holds_each_entrys_pixels_across_sheets(tmp_path):
    scores = torch.arange(1.0, 1 + 12 * 20 * 20).view(12, 20, 20) / 2000  # every patch beats those before it
    write_report(tmp_path / "r.mp4", trace_scores(scores.split(3), 3), video(43, 20, 20), 43, 16)

    facts = json.loads((tmp_path / "r.json").read_text())
    assert facts["frames"] == 43
    sheets = [np.asarray(Image.open(tmp_path / f"r.{number}.jpg")).astype(int) for number in range(2)]
    assert len(facts["entries"]["patch"]) == 4800
    for index, patch in enumerate(facts["entries"]["patch"]):
        latent, row, col = np.unravel_index(patch, scores.shape)
        assert abs(tile(sheets[index // 4096], index % 4096) - colour(min(4 * latent, 42), row, col)).max() <= 2
    heat = np.frombuffer(zlib.decompress((tmp_path / "r.heat").read_bytes()), np.uint8)
    assert heat.min() == 1
    assert heat / 255 * facts["hottest"] == pytest.approx(scores.flatten().clamp(max=2).numpy(), abs=0.01)


def test_the_film_keeps_its_rate_and_loses_what_fills_no_patch(tmp_path):
    frames = (np.pad(frame, [(0, 6), (0, 10), (0, 0)]) for frame in video(10))
    write_film(tmp_path / "r.mp4", Trace.blank(3, 3, Grid(3, 5)), frames, 30)
    film = VideoReader(tmp_path / "r.mp4")
    assert (film.frame_count, film.fps, film.width, film.height) == (10, 30, 80, 48)


def test_pinned_patches_come_first_in_the_mosaic_and_the_report(tmp_path):
    scores, pins = random_scores(0), torch.tensor([200, 100], dtype=torch.uint8).view(2, 1, 1, 1).repeat(1, 16, 16, 3)
    trace = replace(trace_scores(scores.split(3), 0.6), pinned=torch.tensor([[0, 4], [2, 1]]), pinned_tiles=pins)
    painter = BankPainter(trace)
    for frame in video(45):
        painter.paint(frame)
    found = [colour(4 * latent, row, col) for latent, row, col in banks(scores, 9)[-1]]
    assert all((tile(painter.mosaic(), index) == flat).all() for index, flat in enumerate([200, 100, *found]))

    write_report(tmp_path / "r.mp4", trace, video(45), 45, 16)
    assert json.loads((tmp_path / "r.json").read_text())["pinned"] == [[0, 4], [2, 1]]
    sheet, (latent, row, col) = np.asarray(Image.open(tmp_path / "r.0.jpg")).astype(int), banks(scores, 9)[0][0]
    for index, flat in enumerate([200, 100, colour(4 * latent, row, col)]):
        assert abs(tile(sheet, index) - flat).max() <= 2


def test_a_run_without_a_bank_still_reports_its_attention(tmp_path):
    attention = torch.tensor([[torch.nan] * 4, [0.25, 0, 0.25, 0.5]])
    write_report(tmp_path / "r.mp4", replace(Trace.blank(3, 6, Grid(3, 5)), attention=attention), video(21), 21, 16)
    facts = json.loads((tmp_path / "r.json").read_text())
    assert facts["fill"] == facts["cutoff"] == [0, 0]
    assert facts["attention"] == [[0, 0, 0, 0], [0.25, 0, 0.25, 0.5]]


@pytest.mark.parametrize(("fits", "misfits"), [(34, 33), (48, 50)])
def test_a_video_of_another_length_is_refused(fits, misfits):
    trace = Trace.blank(3, 12, Grid(3, 5))
    check_length(trace, fits)
    with pytest.raises(RecapError, match=f"has {misfits} frames, but the trace is of one with 45"):
        check_length(trace, misfits)


@pytest.mark.parametrize(
    ("size", "native"),
    [((832, 480), (832, 480)), ((3840, 2160), (848, 480)), ((1080, 1920), (480, 848)), ((101, 7), (96, 16))],
)
def test_any_video_is_traced_at_a_size_that_a_backbone_makes(size, native):
    assert native_size(*size) == native
    assert cover(np.zeros((*size[::-1], 3), np.uint8), *native).shape == (*native[::-1], 3)
