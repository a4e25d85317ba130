"""Joining videos and their sound by copying packets, so that nothing is encoded twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from ..video.formats import BT709, H264, finished_file, writing
from ..video.reader import VideoReader
from .sound import Sound, copied_sound, prepare_sound

MUXERS_OWN = {"major_brand", "minor_version", "compatible_brands", "encoder"}


def read_tags(video: VideoReader) -> dict[str, str]:
    with video.open() as source:
        tags = {key.lower(): text.encode(errors="replace").decode() for key, text in source.metadata.items()}
    return {key: text for key, text in tags.items() if key.isascii() and key not in MUXERS_OWN}


def can_copy(video: VideoReader) -> bool:
    """Whether its packets are what we would write: H.264 in BT.709, steady, and neither trimmed nor turned."""
    with video.open() as source:
        if "mp4" not in source.format.name:  # others may lack decoding times, or store the codec's settings otherwise
            return False
        stream = source.streams.video[0]
        codec = stream.codec_context
        colours = (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range)
        if (codec.name, colours) != ("h264", (BT709, BT709, BT709, ColorRange.MPEG)):
            return False
        codec.skip_frame = "NONKEY"  # only there can a stream change
        kinds = {(key.width, key.height, key.format.name, key.interlaced_frame) for key in source.decode(stream)}
        if video.turned or kinds != {(video.width, video.height, H264.pixels, False)}:
            return False
    times = [(_number(video, packet, packet.pts), _number(video, packet, packet.dts)) for packet in _packets(video)]
    shown, decoded = zip(*times, strict=True)
    return sorted(shown) == list(range(video.frame_count)) and len(set(decoded)) == len(decoded)


def can_splice(first: VideoReader, second: VideoReader) -> bool:
    with first.open() as one, second.open() as other:
        alike = one.streams.video[0].codec_context.extradata == other.streams.video[0].codec_context.extradata
    return alike and can_copy(first)


@contextmanager
def sound_muxer(track: Path | None, target: OutputContainer) -> Iterator[Callable[[Fraction], None]]:
    """Gives a function that writes a track from `prepare_sound` up to a time. The rest is written at the end."""
    with av.open(str(track.absolute())) if track else nullcontext() as source:
        packets, reached = copied_sound(source, target) if source else iter(()), Fraction(-1)

        def advance(time: Fraction) -> None:
            nonlocal reached
            while reached < time and (packet := next(packets, None)) is not None:
                reached = packet.dts * packet.time_base
                target.mux(packet)

        yield advance
        for packet in packets:
            target.mux(packet)


def splice(parts: Sequence[VideoReader], track: Path | None, path: Path, metadata: Mapping[str, str]) -> None:
    """Write videos that `can_copy` end to end, at the last one's rate, with a track from `prepare_sound`."""
    fps, before = parts[-1].fps, 0
    with writing(path), finished_file(path, "mp4", fps, metadata) as target:
        with parts[-1].open() as model:
            stream = target.add_stream_from_template(model.streams.video[0], opaque=True)
        with sound_muxer(track, target) as advance:
            for part in parts:
                for packet in _packets(part):
                    packet.pts, packet.dts = (before + _number(part, packet, at) for at in (packet.pts, packet.dts))
                    packet.stream, packet.time_base, packet.duration = stream, 1 / fps, 1
                    advance(packet.dts / fps)
                    target.mux(packet)
                before += part.frame_count


def add_sound(path: Path, source: VideoReader) -> None:
    """Give a finished video of `VideoWriter`'s the sound of `source`, cut to its length. Its frames and tags stay."""
    video = VideoReader(path)
    with TemporaryDirectory(dir=path.parent) as scratch:
        if track := prepare_sound(Sound.of_video(source), video.frame_count / video.fps, Path(scratch)):
            splice([video], track, path, read_tags(video))


def _packets(video: VideoReader) -> Iterator[Any]:
    with video.open() as source:
        yield from (packet for packet in source.demux(video=0) if packet.size)


def _number(video: VideoReader, packet: Any, stamp: Any) -> int:
    """A packet's time, in frames."""
    return round((stamp * packet.time_base - video.start_time) * video.fps)
