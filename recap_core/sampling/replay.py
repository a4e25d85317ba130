"""How little has to be done again for the blocks that a request already knows."""

from typing import NamedTuple

from ..request import Request


class Replay(NamedTuple):
    """The first block that goes through each stage. A stage that none needs has the number of blocks."""

    decode: int
    score: int  # the scorer is restored from the block before


def plan_replay(request: Request, frames_from: int, reach: int) -> Replay:
    """Frames are wanted from block `frames_from` on. The decoder's output depends on `reach` earlier latent frames."""
    known, blocks, length = request.known, request.blocks, request.backbone.block
    settled = 0 if request.scores is None else len(request.scores) // length
    unscored = (index for index in range(settled, blocks) if not (index in known and known[index].scored))
    score = next(unscored, blocks) if request.video.has_bank else blocks
    while 0 < score < blocks and not (score - 1 in known and known[score - 1].carries):
        score -= 1
    wanted = [frames_from * length] * (frames_from < blocks) + [score * length - 1] * (score < blocks)
    return Replay(max(0, (min(wanted) - reach) // length) if wanted else blocks, score)
