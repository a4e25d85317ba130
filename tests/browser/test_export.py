"""Chromium and ffprobe agree with what an export was meant to hold."""

import base64
import json
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

from recap_core.chain.export import export
from recap_core.chain.models import enhanced
from recap_core.chain.sound import Sound
from recap_core.chain.source import Result, Source
from tests.test_export import tone
from tests.test_rates import blend

COLOURS = [[200, 40, 40], [40, 180, 60], [50, 70, 210], [128, 128, 128]]  # half a second each
PLAY = """async (data) => {
  const blob = new Blob([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))], { type: "video/mp4" });
  const video = Object.assign(document.createElement("video"), { src: URL.createObjectURL(blob) });
  await new Promise((done, fail) => Object.assign(video, { onloadeddata: done, onerror: fail }));
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const colours = [];
  for (const frame of [0, 11, 12, 23, 24, 47]) {
    await new Promise((done) => Object.assign(video, { onseeked: done, currentTime: (frame + 0.5) / 24 }));
    canvas.drawImage(video, 0, 0, 1, 1);
    colours.push([...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)]);
  }
  const sound = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(await blob.arrayBuffer());
  const beep = sound.getChannelData(0).findIndex((sample) => Math.abs(sample) > 0.2) / 48000;
  return { seconds: video.duration, colours, beep };
}"""


def exported(path, kind):
    frames = [np.full((64, 64, 3), colour, np.uint8) for colour in COLOURS for _ in range(8)]
    source, music = Source(64, 64, Fraction(16), len(frames), lambda: frames), Sound.of_audio(tone(1), 22_050)
    result = Result.of(source, 24)
    export(enhanced(source, result, None, blend), path, result, kind, sound=music)
    return path


def test_chromium_shows_the_colours_and_hears_the_beep_at_the_cut(browser, tmp_path):
    data = base64.b64encode(exported(tmp_path / "v.mp4", "h264").read_bytes()).decode()
    with browser.new_page() as page:
        seen = page.evaluate(PLAY, data)
    errors = np.abs(np.array(seen["colours"]) - [COLOURS[index] for index in (0, 0, 1, 1, 2, 3)])
    assert (errors <= [2, 2, 9]).all()  # without a GPU, Chromium caps BT.709's factor for blue at 2, from 2.11
    assert (seen["seconds"], seen["beep"]) == pytest.approx((2, 0.5), abs=0.005)


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="there is no ffprobe on PATH")
@pytest.mark.parametrize("kind", ["h264", "h265", "prores"])
def test_ffprobe_reads_the_tags_the_rate_and_the_length(tmp_path, kind):
    words = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", exported(tmp_path / "v", kind)]
    video, sound = json.loads(subprocess.check_output(words))["streams"]
    colours = [video[f"color_{key}"] for key in ("space", "primaries", "transfer", "range")]
    assert colours == ["bt709", "bt709", "bt709", "tv"] and video["avg_frame_rate"] == video["r_frame_rate"] == "24/1"
    assert [(float(track["start_time"]), float(track["duration"])) for track in (video, sound)] == [(0, 2), (0, 2)]
