"""Marking a video with what its bank admitted, and showing what the bank holds."""

import numpy as np

from ..geometry import PATCH, latent_frame_of
from ..trace import STILL_HELD, Trace
from .tiles import cut, pinned_tiles, tiled

KEPT = (64, 255, 160)  # admitted, and still there at the end
EVICTED = (255, 176, 48)


class BankPainter:
    """Give it a video's `[height, width, 3]` pictures in order. It keeps the pixels of the bank only."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._admitted = trace, trace.admitted.numpy()
        self._tiles = np.empty((0, PATCH, PATCH, 3), np.uint8)  # oldest first
        self._until = np.empty(0, np.int32)
        self._seen = 0

    def paint(self, picture: np.ndarray) -> np.ndarray:
        """Take the next picture, and give it back with its frame's admitted patches outlined."""
        marked, frame = picture.copy(), latent_frame_of(self._seen)
        patches = cut(marked, self._trace.grid)
        if frame >= len(self._admitted):
            return picture
        admitted = self._admitted[frame]
        tiles, until = patches[admitted], self._trace.until[frame].numpy()[admitted]
        if frame > latent_frame_of(self._seen - 1) or not self._seen:
            stays = self._until > frame // self._trace.block_frames
            self._tiles = np.concatenate([self._tiles[stays], tiles])
            self._until = np.concatenate([self._until[stays], until])
        else:  # a frame's last picture stays
            self._tiles[len(self._tiles) - len(tiles) :] = tiles
        self._seen += 1

        colours = np.where((until == STILL_HELD)[:, None], KEPT, EVICTED)[:, None, None]
        tiles[:, [0, -1]] = tiles[:, :, [0, -1]] = colours
        patches[admitted] = tiles
        return marked

    def mosaic(self) -> np.ndarray:
        """The bank as of the last picture, in rows as wide as the video: pinned patches, then the oldest first."""
        cols, pinned = self._trace.grid.cols, pinned_tiles(self._trace)
        rows = max(1, -(-(len(pinned) + self._trace.capacity) // cols))
        return tiled(np.concatenate([pinned, self._tiles]), cols, rows)
