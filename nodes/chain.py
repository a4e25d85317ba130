"""Video Frames and Append Frames to Video, which take any IMAGE nodes between them over a whole video."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import comfy.model_management as management
import folder_paths
import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link

from ..recap_core.chain.append import appending
from ..recap_core.chain.images import FrameRange
from ..recap_core.chain.pieces import Pieces
from ..recap_core.chain.sound import Sound
from ..recap_core.errors import RecapError
from ..recap_core.geometry import FPS
from ..recap_core.paths import PARTIAL, free_names
from ..recap_core.video.reader import VideoReader
from ..recap_core.video.timing import MAX_FPS, RATE_TOLERANCE, exact_rate
from .host.loop import Loop, ask_for, link_name, upstream
from .host.progress import Progress, check_cancelled, tell
from .host.videos import TempVideos, read_video
from .sockets import EXPORT

OPENS, CLOSES = "RecapVideoFrames", "RecapAppendFrames"
MAX_FRAME = 10**7
PIECE = 81  # frames; also the length that Wan was trained on
PER_PIECE = ("images", "fps", "overlap", "multiplier")  # Append's inputs that may depend on a piece
_videos = TempVideos()


class VideoFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        frames = {"min": 0, "max": MAX_FRAME}
        return io.Schema(
            node_id=OPENS,
            display_name="Video Frames",
            category=EXPORT,
            description="A video's frames as IMAGE. Nodes between this and Append Frames to Video get them in pieces.",
            search_aliases=["frame range", "video to images", "trim video", "batch manager", "loop over video"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, generated or loaded."),
                io.Int.Input("start", default=0, tooltip="The first frame, counted from 0.", **frames),
                io.Int.Input("count", default=0, tooltip="How many frames in all. 0 takes all the rest.", **frames),
                io.Int.Input(
                    "overlap",
                    default=0,
                    tooltip="Frames that each piece shares with the one before. For nodes that sample, try 16.",
                    **frames,
                ),
                io.Int.Input(
                    "piece",
                    default=PIECE,
                    optional=True,
                    tooltip="Frames at a time on the way to Append, the overlap included. 0 is all at once.",
                    **frames,
                ),
            ],
            outputs=[
                io.Image.Output(),
                io.Float.Output(display_name="fps"),
                io.Int.Output("overlap_used", "overlap", "How many earlier frames lead. At frame 0, none do."),
                io.Int.Output(display_name="next_start", tooltip="The start of the next range."),
                io.Int.Output(display_name="total", tooltip="The frames in the whole video."),
            ],
        )

    @classmethod
    def execute(cls, video: Any, start: int, count: int, overlap: int, piece: int = PIECE) -> io.NodeOutput:
        frames = FrameRange(read_video(video), start, count, overlap)
        return io.NodeOutput(*_outputs(frames, frames.whole, frames.lead))


def _outputs(frames: FrameRange, window: range, overlap: int) -> tuple[Any, ...]:
    images = frames.read(window, management.get_free_memory(torch.device("cpu")), check_cancelled)
    return images, float(frames.video.fps), overlap, frames.start + window.stop, frames.video.frame_count


class AppendFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=CLOSES,
            display_name="Append Frames to Video",
            category=EXPORT,
            description="Makes a video of IMAGE frames, or adds them to one. After Video Frames, it runs the nodes "
            "between the two piece by piece, and keeps the rate and the sound.",
            search_aliases=["concatenate video", "join video", "images to video"],
            inputs=[
                io.Image.Input("images", lazy=True, tooltip="The frames to add."),
                io.Float.Input(
                    "fps",
                    default=0.0,
                    min=0.0,
                    max=MAX_FPS,
                    step=0.001,
                    lazy=True,
                    tooltip="The rate before any interpolation. 0 follows Video Frames, or else 'video', or is 16.",
                ),
                io.Int.Input(
                    "overlap",
                    default=0,
                    min=0,
                    max=MAX_FRAME,
                    lazy=True,
                    advanced=True,
                    tooltip="Leading frames that 'video' has already. 0 follows Video Frames.",
                ),
                io.Int.Input(
                    "multiplier",
                    default=0,
                    min=0,
                    max=64,
                    lazy=True,
                    advanced=True,
                    tooltip="That of an interpolator on the way here. 0 finds it from the number of frames.",
                ),
                io.Video.Input("video", optional=True, tooltip="A video to add to. Without it, a new video starts."),
                io.Video.Input("sound_from", optional=True, tooltip="A video whose sound replaces the source's."),
                io.Boolean.Input(
                    "crossfade",
                    default=True,
                    optional=True,
                    tooltip="Fade from piece to piece where they overlap. Off, the overlap is only context.",
                ),
            ],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id, io.Hidden.extra_pnginfo],
            outputs=[io.Video.Output()],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        prompt, name = cls.hidden.dynprompt, cls.hidden.unique_id
        return ask_for(prompt, name, _Chain(prompt, name).needs)

    @classmethod
    async def execute(
        cls, video: Any = None, sound_from: Any = None, crossfade: bool = True, **given: Any
    ) -> io.NodeOutput:
        chain = _Chain(cls.hidden.dynprompt, cls.hidden.unique_id)
        before, sounding = (None if source is None else read_video(source) for source in (video, sound_from))
        with _videos.new() as (path, result):
            await chain.write(path, given, before, sounding, crossfade, {"extra_pnginfo": cls.hidden.extra_pnginfo})
        return io.NodeOutput(result)


class _Chain:
    """What lies between an Append node and the Video Frames nodes that its images come from."""

    def __init__(self, prompt: Any, name: str) -> None:
        inputs = prompt.get_node(name)["inputs"]
        wanted = {key: inputs[key] for key in PER_PIECE}
        kinds = {at: prompt.get_node(at)["class_type"] for at in upstream(prompt, wanted.values(), (OPENS, CLOSES))}
        self._sources = {at: {"piece": PIECE} | prompt.get_node(at)["inputs"] for at in kinds if kinds[at] == OPENS}
        self._looped = [at for at, settings in self._sources.items() if not _surely_one_piece(settings)]
        self._loop = Loop(prompt, [at for at in kinds if kinds[at] not in (OPENS, CLOSES)], self._looped, wanted)
        settings = (value for source in self._sources.values() for value in source.values())
        self.needs = [*self._loop.outside, *filter(is_link, settings)]

    async def write(
        self,
        path: Path,
        given: Mapping[str, Any],
        before: VideoReader | None,
        sounding: VideoReader | None,
        fade: bool,
        extra_data: dict[str, Any],
    ) -> None:
        ranges, lengths = {}, {}
        for name, source in self._sources.items():
            values = {key: given[link_name(value)] if is_link(value) else value for key, value in source.items()}
            ranges[name] = FrameRange(read_video(values["video"]), values["start"], values["count"], values["overlap"])
            lengths[name] = values["piece"]
        long = [name for name in self._looped if 0 < lengths[name] < ranges[name].count]
        if len({ranges[name].whole for name in long}) > 1:
            raise RecapError("Two Video Frames nodes lead here with different lengths. Give both the same count.")
        leader = max(long or ranges, key=lambda name: ranges[name].count, default=None)
        source = ranges[leader] if leader else None

        async def run(window: range | None, overlap: int) -> dict[str, Any]:
            outputs: dict[str, Any] = {}
            for name in self._looped:
                part = (window, overlap) if window and name in long else (ranges[name].whole, ranges[name].lead)
                outputs |= {link_name([name, slot]): out for slot, out in enumerate(_outputs(ranges[name], *part))}
            return await self._loop.run({**given, **outputs}, extra_data)

        if source and leader and long:
            pieces = Pieces(source.whole, lengths[leader], source.overlap, fade)
            made = await run(pieces.window, source.lead)
        else:
            made = await run(None, 0)
            lead = made["overlap"] or (source.lead if source else 0)
            count = len(source.whole) if source else len(made["images"])
            pieces = Pieces(range(-lead, count - lead), 0, 0, fade)
        frames = pieces.join(made["images"], made["multiplier"])

        base = exact_rate(made["fps"] or (source.video.fps if source else FPS))
        rate = before.fps if before and not source and not made["fps"] else base * pieces.multiplier
        sound = Sound.of_video(sounding) if sounding else _sound_of(source, pieces, rate, before)
        height, width = made["images"].shape[1:3]
        shape, progress = (pieces.frame_count, height, width), Progress(pieces.frame_count)
        with ExitStack() as stack:
            partial = stack.enter_context(_kept(source, pieces)) if source and long else None
            add = stack.enter_context(
                appending(before, path, shape, rate, sound=sound, partial=partial, on_frames=check_cancelled)
            )
            while True:
                add(frames)
                progress.reach(pieces.reached - pieces.first)
                if (overlap := pieces.advance()) is None:
                    return
                del made, frames  # or two pieces would be in RAM at once
                made = await run(pieces.window, overlap)
                frames = pieces.join(made["images"])


def _surely_one_piece(settings: Mapping[str, Any]) -> bool:
    """Then the host runs the nodes as usual, and caches them."""
    count, piece = settings["count"], settings["piece"]
    return piece == 0 or (not is_link(count) and not is_link(piece) and 0 < count <= piece)


def _sound_of(source: FrameRange | None, pieces: Pieces, rate: Fraction, before: VideoReader | None) -> Sound | None:
    """The source's, unless the speed has changed, or the frames follow something other than its own beginning."""
    if source is None or abs(source.video.fps * pieces.multiplier / rate - 1) > RATE_TOLERANCE:
        return None
    first = source.start * pieces.multiplier + pieces.first
    if before is None:
        return Sound.of_video(source.video, first / rate)
    return Sound.of_video(source.video) if before.frame_count == first else None


@contextmanager
def _kept(source: FrameRange, pieces: Pieces) -> Iterator[Path]:
    """A place for the finished pieces that outlasts a crash, since the host wipes its temp folder when it starts."""
    (partial,) = free_names(Path(folder_paths.get_output_directory(), "video", "pieces"), PARTIAL)
    try:
        yield partial
    except BaseException:
        if partial.exists():
            done = (pieces.first + VideoReader(partial).frame_count - 1) // pieces.multiplier + 1
            tell(f"The frames before frame {source.start + done} are finished, and play from {partial}.")
        raise


NODES = [VideoFrames, AppendFrames]
