"""A video's sound track. It is made before the frames, so that a bad track costs none of their work."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Disposition

from ..errors import RecapError
from ..video.formats import writing
from ..video.reader import VideoReader
from ..video.track import ANY_TITLE

if TYPE_CHECKING:
    from torch import Tensor

MP4_SOUND = {"aac", "mp3", "opus", "flac", "alac", "ac3", "eac3"}  # what an MP4 takes as it is
CODECS = {"mp4": "aac", "mov": "pcm_s24le", "wav": "pcm_s24le"}
RATE, AAC_BITS = 48_000, 96_000  # the bits are per channel and second
RUN_UP = Fraction(1, 4)  # seconds of packets before a cut, which a decoder needs and does not play
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}

Opener = Callable[[], AbstractContextManager[InputContainer]]


@dataclass(frozen=True)
class Sound:
    name: str
    frames: Callable[[], Iterator[av.AudioFrame]]
    start: Fraction | None = None  # what its clock reads at the first video frame; None is its own beginning
    packets: Opener | None = None  # where it can be copied from

    @classmethod
    def of_video(cls, video: VideoReader, since: Fraction = Fraction(0)) -> "Sound | None":
        """The track that a player would choose, from `since` seconds on, if there is one."""
        with video.open() as source:
            if (track := _chosen(source)) is None:
                return None
            context = track.codec_context
            copies = context is not None and context.codec.canonical_name in MP4_SOUND
        return cls(video.name, partial(_decoded, video.open), video.start_time + since, video.open if copies else None)

    @classmethod
    def of_file(cls, path: Path) -> "Sound":
        """Music, or the sound of any file."""
        if not path.is_file():
            raise RecapError(f"There is no file at {path}.")
        return cls(path.name, partial(_decoded, lambda: av.open(str(path.absolute()), "r", **ANY_TITLE)))

    @classmethod
    def of_audio(cls, waveform: "Tensor", rate: int) -> "Sound":
        """From `[channels, samples]` floats."""
        if waveform.ndim != 2 or len(waveform) not in LAYOUTS or rate <= 0:
            raise RecapError(f"The audio is {list(waveform.shape)} at {rate} Hz. It needs 1 to 8 channels.")

        def frames() -> Iterator[av.AudioFrame]:
            for first in range(0, waveform.shape[1], rate):
                samples = waveform[:, first : first + rate].float().cpu().contiguous()
                if not samples.isfinite().all():
                    raise ValueError("it holds NaN or infinity")
                frame = av.AudioFrame.from_ndarray(samples.numpy(), format="fltp", layout=LAYOUTS[len(samples)])
                frame.sample_rate = rate
                yield frame

        return cls("the audio", frames)


def prepare_sound(sound: Sound | None, seconds: Fraction, folder: Path, kind: str = "mp4") -> Path | None:
    """Write `seconds` of it in `folder`, on a clock that starts with the first frame. None stands for silence.

    A track that can be copied is only cut. Any other is encoded, and padded if it is short.
    """
    if sound is None:
        return None
    path, reason = folder / f"sound.{kind}", None
    copies: list[Any] = [sound.packets] if sound.packets and kind == "mp4" else []
    # An MP4 refuses some tracks in its own codecs too, such as MP3 below 16 kHz or one whose clock steps back.
    for opener in [*copies, nullcontext]:
        with opener() as source, writing(path):
            try:
                with av.open(str(path.absolute()), "w", format=kind) as target:
                    heard = (
                        _copy(source, sound.start or 0, seconds, target) if source else _encode(sound, seconds, target)
                    )
                return path if heard else None
            except (av.FFmpegError, ValueError) as failure:
                if isinstance(failure, OSError):
                    raise
                reason = getattr(failure, "strerror", failure)
    raise RecapError(f"The sound of {sound.name} cannot be read: {reason}. Convert it to AAC, or remove it.")


def check_sound(video: VideoReader, seconds: Fraction) -> None:
    """Refuse, before long work, a track that could not be kept afterwards."""
    with TemporaryDirectory() as scratch:
        prepare_sound(Sound.of_video(video), seconds, Path(scratch))


def copied_sound(source: InputContainer, target: OutputContainer) -> Iterator[Any]:
    """Adds a stream to `target` at once, and gives its packets."""
    stream = target.add_stream_from_template(track := _chosen(source), opaque=True)

    def packets() -> Iterator[Any]:
        for packet in source.demux(track):
            if packet.dts is not None:
                packet.stream = stream
                yield packet

    return packets()


def _chosen(source: InputContainer) -> Any:
    """The first track that is marked as the default, or else the first."""
    return min(source.streams.audio, key=lambda track: Disposition.default not in track.disposition, default=None)


def _copy(source: InputContainer, start: Fraction | int, seconds: Fraction, target: OutputContainer) -> bool:
    heard = False
    for packet in copied_sound(source, target):
        shift, end = (round(time / packet.time_base) for time in (start, seconds))
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        if packet.pts >= end:
            break
        if packet.pts * packet.time_base > -RUN_UP:
            packet.duration = min(packet.duration or 0, end - packet.pts)
            heard |= packet.pts >= 0
            target.mux(packet)
    return heard


def _decoded(opener: Opener) -> Iterator[av.AudioFrame]:
    with opener() as source:
        if (track := _chosen(source)) is None or track.codec_context is None:
            raise ValueError("there is no sound track in a known codec")
        try:
            yield from source.decode(track)
        except av.FFmpegError as failure:  # or a reader would blame the video track
            raise ValueError(failure.strerror) from failure


def _timed(sound: Sound) -> Iterator[av.AudioFrame]:
    origin, end = sound.start, None
    for frame in sound.frames():
        time = None if frame.pts is None or frame.time_base is None else frame.pts * frame.time_base
        origin = (time or Fraction(0)) if origin is None else origin
        start = round(((time or 0) - origin) * frame.sample_rate)
        if end is not None and (time is None or start < end):  # it has no time, or an impossible one
            start = end
        frame.time_base = Fraction(1, frame.sample_rate)
        frame.pts, end = start, start + frame.samples
        if end > 0:
            yield frame


def _encode(sound: Sound, seconds: Fraction, target: OutputContainer) -> bool:
    frames = _timed(sound)
    if (first := next(frames, None)) is None:
        return False
    channels, length = min(len(first.layout.channels), 2), max(1, round(seconds * RATE))
    stream: Any = target.add_stream(CODECS[target.format.name], rate=RATE, layout=LAYOUTS[channels])
    stream.codec_context.bit_rate = AAC_BITS * channels
    form = f"sample_rate={first.sample_rate}:sample_fmt={first.format.name}:channel_layout={first.layout.name}"
    graph = Graph()
    graph.link_nodes(
        graph.add("abuffer", f"{form}:time_base={first.time_base}"),
        graph.add("aresample", f"{RATE}:async=1:min_hard_comp=0.01:first_pts=0"),  # fills gaps, and cuts before 0
        graph.add("aformat", f"sample_fmts=fltp:channel_layouts={LAYOUTS[channels]}"),
        graph.add("apad", f"whole_len={length}"),
        graph.add("atrim", f"end_sample={length}"),
        graph.add("abuffersink"),
    ).configure()
    with suppress(av.EOFError):
        for frame in chain([first], frames, [None]):
            graph.push(frame)
            with suppress(av.BlockingIOError):
                while True:
                    target.mux(stream.encode(graph.pull()))
    target.mux(stream.encode())
    return True
