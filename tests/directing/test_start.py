"""Starting from images, clips and latents."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from recap_core.errors import RecapError
from recap_core.generate import generate
from recap_core.latents import load_latents, save_latents
from recap_core.notes import notes
from recap_core.presets import FRAMEWISE
from recap_core.start import encode, start_from
from recap_core.video.reader import VideoReader
from recap_core.video.stills import opaque, read_frames
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests import small_models


def noise(count, height=48, width=64):
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


def given(frames, encoder, **changes):
    return start_from(small_models.request(**changes), frames, encoder).given


def test_golden_case_j_through_the_command_line(recap, files, tmp_path):
    name = "j_infinite_forcing_continue"
    save_file(golden.weights(), tmp_path / "full.safetensors")
    save_latents(tmp_path / "start.latent", golden.given(name))
    assert not recap(
        *("--checkpoint", "full.safetensors", "--backbone", "infinite-forcing", "--width", 80, "--frames", 117),
        *("--prompt-embeds", files / "prompt.0.safetensors", "--seed", golden.CASES[name]["seed"]),
        *("--sink-strength", 1, "--bank-frames", 0, "--start-latents", "start.latent", "--save-latents", "j.latent"),
    )
    assert golden.distance(load_latents(tmp_path / "j.latent"), golden.expected(name)) < golden.TOLERANCE


def test_given_frames_feed_the_sink_and_the_bank_like_generated_ones(models):
    whole = generate(models, small_models.request())
    started = generate(models, small_models.request(given=whole.latents[:, :6]))
    assert whole.trace.admitted[:6].any()
    assert torch.equal(started.latents, whole.latents) and torch.equal(started.trace.until, whole.trace.until)


@pytest.mark.parametrize(("count", "used"), [(1, [0] * 9), (3, [0] * 7 + [1, 2]), (9, range(9)), (25, range(4, 25))])
def test_a_start_fills_whole_blocks_and_ends_with_its_last_frame(encoder, count, used):
    frames = noise(count)
    assert torch.equal(given(frames, encoder), encode(encoder, (frames[number] for number in used), len(used) // 4 + 1))


def test_only_a_backbone_that_was_not_trained_for_it_says_so(encoder):
    trained = start_from(small_models.request(backbone=FRAMEWISE), noise(1), encoder)
    assert trained.given_latent_frames == 1 and "not trained" not in "".join(notes(trained))
    assert "self-forcing was not trained" in "".join(notes(start_from(small_models.request(), noise(1), encoder)))


def test_rotated_wide_transparent_and_deep_images_equal_the_plain_one(encoder, tmp_path):
    plain = noise(1)[0][..., :1].repeat(3, -1)
    plain[:8] = 128
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(plain)).save(tmp_path / "rotated.png", exif=exif)
    Image.fromarray(np.pad(plain, ((0, 0), (20, 20), (0, 0)))).save(tmp_path / "wide.png")
    clear = np.dstack([plain, np.full((48, 64), 255, np.uint8)])
    clear[:8] = (255, 0, 0, 0)
    Image.fromarray(clear).save(tmp_path / "clear.webp", lossless=True, exact=True)
    Image.fromarray(plain[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(plain[..., 0] / np.float32(255)).save(tmp_path / "float.tiff")
    for path in tmp_path.iterdir():
        assert torch.equal(given(read_frames(path), encoder), given([plain], encoder)), path.name


def test_a_clip_at_another_rate_through_the_command_line(recap, files, encoder, tmp_path):
    with VideoWriter(tmp_path / "clip.mp4", 128, 96, fps=32) as writer:
        writer.write(np.stack(noise(44, 96, 128)))
    options = ("--prompt-embeds", files / "prompt.0.safetensors", "--start", "clip.mp4", "--bank-frames", 0)
    assert not recap(*options, "--seconds", 2, "--save-latents", "out.latent")
    expected = given(list(VideoReader(tmp_path / "clip.mp4", 16)), encoder)
    assert expected.shape[1] == 6
    torch.testing.assert_close(load_latents(tmp_path / "out.latent")[:, :6], expected)
    assert "The length is the total" in recap(*options, "--seconds", 1)


@pytest.mark.parametrize("kind", ["webp", "png", "gif", "avif"])
def test_an_animated_image_is_a_clip_with_its_timing_and_transparency(tmp_path, kind):
    frames = np.full((3, 32, 32, 4), (255, 0, 0, 0), np.uint8)
    for number, frame in enumerate(frames):
        frame[:16] = frame[:, :2] = (*[100 * number] * 3, 255)
    first, *rest = map(Image.fromarray, frames)
    first.save(path := tmp_path / f"a.{kind}", save_all=True, append_images=rest, duration=[130, 60, 190])
    read = np.stack([opaque(frame) for frame in read_frames(path)])
    assert (read[:, 4, 4, 1] / 100).round().tolist() == [0, 0, 1, 2, 2, 2]
    assert abs(read[:, 28, 16:] - 128.0).max() <= 2


def test_frames_that_can_be_read_only_once_are_refused(encoder):
    with pytest.raises(RecapError, match="not an iterator"):
        given(iter(noise(9)), encoder)


def test_files_that_are_not_images_are_named(tmp_path):
    Image.fromarray(noise(1)[0]).save(tmp_path / "whole.png")
    (tmp_path / "half.png").write_bytes((tmp_path / "whole.png").read_bytes()[:2000])
    (tmp_path / "words.jpg").write_text("not an image")
    for name in ("half.png", "words.jpg", "missing.png"):
        with pytest.raises(RecapError, match=name):
            read_frames(tmp_path / name)
