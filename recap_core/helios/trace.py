"""A Helios trace on the time base that every other trace has."""

import torch

from ..geometry import FRAMES_PER_LATENT, latent_frame_of
from ..memory.bank import Bank
from ..spec.video import VideoSpec
from ..trace import Trace, TraceRecorder


def retimed(trace: Trace, video: VideoSpec) -> Trace:
    """A trace has a latent frame for every four frames, which Helios's blocks of 33 do not keep step with.

    So each of its latent frames goes to the nearest of the trace's, and a block's winners are offered there one
    latent frame at a time. At each block's end, the result holds exactly what the bank did.
    """
    grid, length, fps = trace.grid, latent_frame_of(video.frames - 1) + 1, video.backbone.fps
    if not trace.capacity:
        return Trace.blank(1, length, grid, fps)
    scores, offered = torch.zeros(2, length, grid.rows, grid.cols)
    blocks = (part.split(trace.block_frames) for part in (trace.scores, trace.admitted))
    for index, (own, admitted) in enumerate(zip(*blocks, strict=True)):
        first = (video.backbone.frames_before(index) + 1) // FRAMES_PER_LATENT + 1
        room = len(scores[first : first + len(own) - 1])
        scores[first : first + room], offered[first : first + room] = own[1:][:room], (own * admitted)[1:][:room]
    bank, recorder = Bank(trace.capacity), TraceRecorder(1, trace.capacity, fps)
    for number in range(length):
        recorder.add(scores[number, None], bank.offer(offered[number], number * grid.tokens)[0])
    return recorder.trace()
