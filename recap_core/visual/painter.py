"""Marking a video with what its bank admitted, and showing what the bank holds."""

import numpy as np

from ..geometry import PATCH, latent_frame_of
from ..trace import STILL_HELD, Trace
from .tiles import as_tiles, cut, pinned_tiles, tiled

KEPT = (64, 255, 160)  # admitted, and still there at the end
EVICTED = (255, 176, 48)


class BankPainter:
    """Give it a video's `[height, width, 3]` frames in order. It keeps the pixels of the bank only."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._admitted = trace, trace.admitted.numpy()
        self._tiles = np.empty((0, PATCH, PATCH, 3), np.uint8)  # oldest first
        self._until = np.empty(0, np.int32)
        self._seen = 0

    def paint(self, frame: np.ndarray) -> np.ndarray:
        """Take the next frame, and give it back with its latent frame's admitted patches outlined."""
        marked, latent = frame.copy(), latent_frame_of(self._seen)
        patches = cut(marked, self._trace.grid)
        if latent >= len(self._admitted):
            return frame
        admitted = self._admitted[latent]
        chosen, until = patches[admitted], self._trace.until[latent].numpy()[admitted]
        tiles = as_tiles(chosen)
        if latent > latent_frame_of(self._seen - 1) or not self._seen:
            stays = self._until > latent // self._trace.block_frames
            self._tiles = np.concatenate([self._tiles[stays], tiles])
            self._until = np.concatenate([self._until[stays], until])
        else:  # a latent frame's last frame stays
            self._tiles[len(self._tiles) - len(tiles) :] = tiles
        self._seen += 1

        colours = np.where((until == STILL_HELD)[:, None], KEPT, EVICTED)[:, None, None]
        edges = np.arange(-(chosen.shape[1] // PATCH), chosen.shape[1] // PATCH)
        chosen[:, edges] = chosen[:, :, edges] = colours
        patches[admitted] = chosen
        return marked

    def mosaic(self) -> np.ndarray:
        """The bank as of the last frame, in rows as long as the video's: pinned patches, then the oldest first."""
        cols, pinned = self._trace.grid.cols, pinned_tiles(self._trace)
        rows = max(1, -(-(len(pinned) + self._trace.capacity) // cols))
        return tiled(np.concatenate([pinned, self._tiles]), cols, rows)
