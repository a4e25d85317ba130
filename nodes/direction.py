"""What a sampler's widgets and sockets ask for, together."""

from typing import Any, NamedTuple

from ..recap_core.job.build import Start, shaped_by
from ..recap_core.memory import MemorySettings
from ..recap_core.presets import Backbone
from ..recap_core.request import Prompt
from ..recap_core.spec.video import VideoSpec
from ..recap_core.video.reader import VideoReader
from .host.conditioning import host_prompts, typed_text
from .host.starts import AsPlanned, HostStart, start_for


class Widgets(NamedTuple):
    """Those of `widgets.video_inputs`. A length or a side of 0 is left to the run, the source or the backbone."""

    seconds: float
    width: int
    height: int
    seed: int


class Direction(NamedTuple):
    video: VideoSpec
    prompts: tuple[Prompt, ...]
    start: Start | None
    remarks: list[str]


def direct(
    backbone: Backbone,
    memory: MemorySettings,
    widgets: Widgets,
    positive: list[Any] | None,
    start: HostStart | None,
    hidden: Any,
    source: VideoReader | None = None,
) -> Direction:
    if isinstance(start, AsPlanned):
        start.run.check_backbone()
        remark = f"Finishing {start.run.name} as planned, without the sampler's prompts, pins, source and settings."
        return Direction(start.run.video, (), start.run, [remark])
    begins = start_for(start, backbone)
    base = shaped_by(VideoSpec(backbone), begins, source)
    size = widgets.width or base.width, widgets.height or base.height
    video = VideoSpec(backbone, widgets.seconds or base.seconds, *size, widgets.seed, memory)
    chosen = not (widgets.seconds and widgets.width and widgets.height)
    remarks = ["Making {:.4g} s of {}x{}.".format(video.seconds, *video.size)] if chosen else []
    return Direction(video, host_prompts(positive or [], typed_text(hidden, "positive")), begins, remarks)
