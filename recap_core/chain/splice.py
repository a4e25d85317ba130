"""Joining videos and their sound by copying packets, so that nothing is encoded twice."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from fractions import Fraction
from heapq import merge
from pathlib import Path
from typing import Any

import av

from ..errors import RecapError
from ..video.formats import finished_file
from ..video.reader import VideoReader
from .sound import copied_sound


def can_splice(first: VideoReader, second: VideoReader) -> bool:
    """Whether they share H.264 parameters, and `first` is whole: neither trimmed nor turned by its container."""
    with first.open() as one, second.open() as other:
        stream, ours = one.streams.video[0], other.streams.video[0]
        if stream.codec_context.extradata != ours.codec_context.extradata or next(one.decode(stream)).rotation:
            return False
        one.seek(0)
        packets = [packet.is_discard for packet in one.demux(stream) if packet.size]
    return not any(packets) and len(packets) == first.frame_count


def splice(parts: Sequence[VideoReader], sound: Path | None, path: Path) -> None:
    """Write videos of `VideoWriter`'s, end to end at the last one's rate, with a sound from `prepare_sound`."""
    fps = parts[-1].fps
    try:
        with (
            parts[-1].open() as model,
            av.open(str(sound.absolute())) if sound else nullcontext() as source,
            finished_file(path, "mp4", fps, {}) as target,
        ):
            stream = target.add_stream_from_template(model.streams.video[0], opaque=True)
            tracks = [_picture_packets(parts, stream, fps)]
            if source is not None and source.streams.audio:
                tracks.append(copied_sound(source, target))
            for packet in merge(*tracks, key=lambda packet: packet.dts * packet.time_base):
                target.mux(packet)
    except (OSError, av.FFmpegError) as failure:
        raise RecapError(f"Could not write {path}: {failure}") from failure


def _picture_packets(parts: Sequence[VideoReader], stream: Any, fps: Fraction) -> Iterator[Any]:
    """The writer never reorders pictures, so a packet's place is its time."""
    number = 0
    for part in parts:
        with part.open() as source:
            for packet in source.demux(video=0):
                if packet.size:
                    packet.stream, packet.time_base = stream, 1 / fps
                    packet.pts, packet.dts, packet.duration = number, number, 1
                    number += 1
                    yield packet
