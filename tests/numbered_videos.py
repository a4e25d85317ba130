"""Small videos whose frames say which they are, and ways to look inside a file without our reader."""

from fractions import Fraction

import av
import numpy as np
import torch

from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter

STEP = 6  # grey levels from one frame to the next
RATE = 44_100


def numbered(count, height=32, width=48):
    return np.broadcast_to(np.arange(count, dtype=np.uint8)[:, None, None, None] * STEP, (count, height, width, 3))


def numbers(frames, steps=1):
    """Which frame each is, counting `steps` to each of the source's."""
    return [round(float(frame.mean()) / STEP * steps) for frame in frames]


def ours(path, frames, fps=16):
    with VideoWriter(path, frames.shape[2], frames.shape[1], fps) as writer:
        writer.write(frames)
    return VideoReader(path)


def foreign(path, frames, codec="libx264", fps=16, sound=None, start=0, stamps=None, **options):
    """A file as another program writes it. Its sound is silent but for a beep from 0.5 s to 0.75 s."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=fps, options={"g": "8"} | options)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        if sound:
            track = container.add_stream(sound, rate=RATE, layout="mono")
            time = np.arange(round(RATE * len(frames) / fps)) / RATE
            wave = (np.sin(2 * np.pi * 440 * time) * (abs(time - 0.625) < 0.125) / 2).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(wave[None], format="flt", layout="mono")
            samples.sample_rate, samples.time_base, samples.pts = RATE, Fraction(1, RATE), start * RATE
            container.mux([*track.encode(samples), *track.encode()])
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = start * fps + (stamps[number] if stamps else number)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return VideoReader(path)


def packets(path, kind="video"):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(**{kind: 0}) if packet.size]


def beep(path):
    """When the sound is first loud, in seconds."""
    with av.open(path) as container:
        floats = av.AudioResampler("fltp")
        for frame in (part for stored in container.decode(audio=0) for part in floats.resample(stored)):
            if len(loud := np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.2)):
                return frame.time + loud[0] / frame.sample_rate
    return None


def small_upscaler():
    """The weights of a seeded 2x Real-ESRGAN Compact model, which adds a faint pattern to a nearest-pixel copy."""
    from spandrel.architectures.Compact import Compact

    torch.manual_seed(0)
    weights = Compact(num_feat=4, num_conv=1, upscale=2).state_dict()
    return {key: value / 4 for key, value in weights.items()}
