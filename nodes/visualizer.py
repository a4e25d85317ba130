"""Bank Visualizer, and Trace Video, which gives it something to show for a video from anywhere."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from fractions import Fraction
from functools import partial
from typing import Any

import comfy.model_management
import numpy as np
import torch
from comfy_api.latest import io

from ..recap_core.errors import RecapError, check_range
from ..recap_core.geometry import FPS, MAX_SECONDS
from ..recap_core.memory.policy import MAX_BANK_FRAMES
from ..recap_core.novelty.flow_spec import RAFT_ITERATIONS
from ..recap_core.trace import Trace
from ..recap_core.video.reader import VideoReader
from ..recap_core.video.writer import VideoWriter
from ..recap_core.visual.inspect import at_native_size, native_size, score_frames, trace_scores
from ..recap_core.visual.painter import BankPainter
from ..recap_core.visual.report import check_length, write_film, write_report
from .host.helpers import load_helpers
from .host.progress import Progress
from .host.results import Results
from .host.scorer import HostScorer, open_scorer
from .host.videos import TempVideos, read_video
from .sockets import CORE, INSPECT, TraceSocket
from .widgets import bank_input, scorer_inputs

FILM = "report.mp4"

_videos, _results = TempVideos(), Results("bank")


class BankVisualizer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapBankVisualizer",
            display_name="Bank Visualizer",
            category=CORE,
            description="Plays a video beside its memory: which patches the novelty bank stored, where and when.",
            search_aliases=["recap", "inspect memory"],
            inputs=[
                io.Video.Input("video", tooltip="The sampler's video, or any other."),
                TraceSocket.Input(
                    "trace",
                    optional=True,
                    tooltip="From the same node as the video. Without it, the video is traced with the paper's "
                    "settings; Trace Video offers others.",
                ),
            ],
            outputs=[
                io.Video.Output(display_name="marked", tooltip="Green patches stay to the end; amber ones leave."),
                io.Image.Output(display_name="bank", tooltip="What the bank holds at the end, oldest first."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint() + _results.fingerprint()

    @classmethod
    def execute(cls, video: Any, trace: Trace | None = None) -> io.NodeOutput:
        played = reader = read_video(video)
        alone = trace is None
        if trace is None:
            traced, trace = _trace(copy(played), _paper_scorer, 1)
            reader = read_video(traced)
        check_length(trace, reader.frame_count)
        painter, progress = BankPainter(trace), Progress(reader.frame_count + played.frame_count)

        def painted() -> Iterator[np.ndarray]:
            for frame in _counted(reader, progress):
                writer.write(painter.paint(frame)[None])
                yield frame

        with _videos.new() as (path, marked), _results.new(marked) as (folder, shown):
            with VideoWriter(path, reader.width, reader.height, reader.fps) as writer:
                write_report(folder / FILM, trace, painted(), reader.frame_count, reader.fps)
            film = at_native_size(played) if alone else played
            write_film(folder / FILM, trace, _counted(film, progress), played.fps)
        return io.NodeOutput(marked, torch.from_numpy(painter.mosaic())[None] / 255, ui=shown)


class TraceVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapTraceVideo",
            display_name="Trace Video",
            category=INSPECT,
            description="Works out what a novelty bank would keep from any video, with no video model loaded.",
            search_aliases=["recap", "inspect novelty", "bank inspection"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, of up to an hour."),
                bank_input(),
                *scorer_inputs(),
            ],
            outputs=[
                io.Video.Output(tooltip="The video as it was traced: 16 frames a second, about 832x480 at most."),
                TraceSocket.Output(display_name="trace", tooltip="For Bank Visualizer, with this node's video."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(cls, video: Any, bank_frames: float, **scorer_choice: Any) -> io.NodeOutput:
        check_range("The bank's size in latent frames", bank_frames, 0, MAX_BANK_FRAMES)
        if not bank_frames:
            raise RecapError("A bank of 0 latent frames keeps nothing. Raise 'bank_frames'.")
        return io.NodeOutput(*_trace(read_video(video), partial(open_scorer, **scorer_choice), bank_frames))


def _paper_scorer() -> HostScorer:
    try:
        return open_scorer("raft", RAFT_ITERATIONS)
    except RecapError as error:
        raise RecapError(f"{error} To choose the flow method, put Trace Video before this node.") from error


def _counted(frames: Iterable[np.ndarray], progress: Progress) -> Iterator[np.ndarray]:
    for frame in frames:
        progress.step()
        yield frame


def _trace(reader: VideoReader, opener: Callable[[], HostScorer], bank_frames: float) -> tuple[Any, Trace]:
    """The video as a backbone would have made it, and what its bank would have kept."""
    reader.fps = Fraction(FPS)
    if (seconds := reader.frame_count / FPS) > MAX_SECONDS:
        raise RecapError(f"The video lasts {seconds / 60:.0f} minutes. Trim it to {MAX_SECONDS // 60} or fewer.")
    size, progress = native_size(reader.width, reader.height), Progress(reader.frame_count)
    opened = opener()
    assert opened.maker is not None
    load_helpers(opened.patchers)

    def frames() -> Iterator[np.ndarray]:
        for frame in at_native_size(_counted(reader, progress)):
            writer.write(frame[None])
            yield frame

    scorer, device = opened.maker(0, bank_frames), comfy.model_management.get_torch_device()
    with _videos.new() as (path, traced), VideoWriter(path, *size) as writer:
        return traced, trace_scores(score_frames(frames(), scorer, device), bank_frames)


NODES = [BankVisualizer, TraceVideo]
