"""Bank Visualizer, and Trace Video, which gives it something to show for a video from anywhere."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_management
import numpy as np
import torch
from comfy_api.latest import io

from ..recap_core.errors import RecapError, check_range
from ..recap_core.geometry import FPS, MAX_SECONDS
from ..recap_core.memory.policy import MAX_BANK_FRAMES
from ..recap_core.novelty.flow import RAFT_ITERATIONS
from ..recap_core.novelty.inspect import native_size, score_pictures, trace_scores
from ..recap_core.novelty.scorer import FlowScorer, NoveltySettings
from ..recap_core.trace import Trace
from ..recap_core.video.stills import cover
from ..recap_core.video.writer import VideoWriter
from ..recap_core.visual.painter import BankPainter
from ..recap_core.visual.report import check_length, write_report
from .host.flow import open_flow
from .host.helpers import load_helpers
from .host.progress import Progress
from .host.videos import TempVideos, read_video
from .patches import NoveltyBank
from .sockets import CATEGORY, TraceSocket

BANK_INPUTS = ("bank_frames", "flow", "flow_iterations", "optical_flow", "entry_boost", "every_picture")
RECENT_REPORTS = 8

_videos = TempVideos()
# A report's files stay while the host caches its node's result, and after that while it is among the
# latest: a workflow in another tab still shows it.
_cached_reports: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_recent_reports: deque[Any] = deque(maxlen=RECENT_REPORTS)


class BankVisualizer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapBankVisualizer",
            display_name="Bank Visualizer",
            category=CATEGORY,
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
        return _videos.fingerprint()

    @classmethod
    def execute(cls, video: Any, trace: Trace | None = None) -> io.NodeOutput:
        if trace is None:
            video, trace = TraceVideo.execute(video, 1, flow="raft", flow_iterations=RAFT_ITERATIONS).args
        reader, painter = read_video(video), BankPainter(trace)
        check_length(trace, reader.frame_count)
        progress = Progress(reader.frame_count)

        def painted() -> Iterator[np.ndarray]:
            for picture in reader:
                progress.step()
                writer.write(painter.paint(picture)[None])
                yield picture

        with (
            _videos.new() as (report_path, report),
            _videos.new() as (path, marked),
            VideoWriter(path, reader.width, reader.height, reader.fps) as writer,
        ):
            write_report(report_path, trace, painted(), reader.fps)
        _cached_reports[marked] = report
        _recent_reports.append(report)
        shown = {"filename": report_path.name, "subfolder": report_path.parent.name, "type": "temp"}
        return io.NodeOutput(marked, torch.from_numpy(painter.mosaic())[None] / 255, ui={"recap_bank": [shown]})


class TraceVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RecapTraceVideo",
            display_name="Trace Video",
            category=CATEGORY,
            description="Works out what a novelty bank would keep from any video, with no video model loaded.",
            search_aliases=["recap", "inspect novelty", "bank inspection"],
            inputs=[
                io.Video.Input("video", tooltip="Any video, of up to an hour."),
                *(widget for widget in NoveltyBank.define_schema().inputs if widget.id in BANK_INPUTS),
            ],
            outputs=[
                io.Video.Output(tooltip="The video as it was traced: 16 pictures a second, about 832x480 at most."),
                TraceSocket.Output(display_name="trace", tooltip="For Bank Visualizer, with this node's video."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> int:
        return _videos.fingerprint()

    @classmethod
    def execute(
        cls, video: Any, bank_frames: float, entry_boost: bool = False, every_picture: bool = False, **flow_choice: Any
    ) -> io.NodeOutput:
        reader = read_video(video)
        reader.fps = Fraction(FPS)
        if (seconds := reader.frame_count / FPS) > MAX_SECONDS:
            raise RecapError(f"The video lasts {seconds / 60:.0f} minutes. Trim it to {MAX_SECONDS // 60} or fewer.")
        check_range("The bank's size in frames", bank_frames, 0, MAX_BANK_FRAMES)
        if not bank_frames:
            raise RecapError("A bank of 0 frames keeps nothing. Raise 'bank_frames'.")
        size, progress = native_size(reader.width, reader.height), Progress(reader.frame_count)
        flow, patchers = open_flow(**flow_choice)
        device = comfy.model_management.get_torch_device()
        load_helpers(patchers)

        def pictures() -> Iterator[np.ndarray]:
            for picture in reader:
                progress.step()
                picture = cover(picture, *size)
                writer.write(picture[None])
                yield picture

        scorer = FlowScorer(flow, NoveltySettings(entry_boost, every_picture))
        with _videos.new() as (path, traced), VideoWriter(path, *size) as writer:
            trace = trace_scores(score_pictures(pictures(), scorer, device), bank_frames)
        return io.NodeOutput(traced, trace)


NODES = [BankVisualizer, TraceVideo]
