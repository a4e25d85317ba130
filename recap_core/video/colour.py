"""HDR and wide colour as an ordinary screen shows them. PyAV's FFmpeg has no zscale, so this follows BT.2100."""

from dataclasses import dataclass

import numpy as np

SRGB, PQ, HLG = 13, 16, 18  # transfer curves, by their codes in ITU-T H.273
D65 = (0.3127, 0.3290)
BT709 = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))
P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
BT2020 = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
WIDE = {9: BT2020, 11: P3, 12: P3}  # primaries, by their codes
GAMMA = 2.4  # of ordinary video (BT.1886)
WHITE_NITS, HLG_PEAK_NITS, PQ_PEAK_NITS = 203, 1000, 10_000  # BT.2408 puts a sheet of paper at 203
KNEE = 0.7  # of white: brighter HDR light is bent so that it never clips
STEPS = 2**16


@dataclass(frozen=True)
class Grade:
    """Takes `[height, width, 3]` 16-bit RGB to bytes: to linear light, to BT.709's primaries, and back."""

    light: np.ndarray  # for each 16-bit signal, as a share of the peak
    mix: np.ndarray
    levels: np.ndarray  # by the square root of the light, which leaves enough steps for the shadows

    @classmethod
    def of(cls, primaries: int, transfer: int) -> "Grade | None":
        """None for ordinary video, which is shown as it is."""
        hdr = transfer in (PQ, HLG)
        if not hdr and primaries not in WIDE:
            return None
        ramp = np.linspace(0, 1, STEPS)
        light = _light(ramp, transfer)
        shown = ramp**2 * light[-1]
        if hdr:
            over = (shown - KNEE).clip(0)
            shown += (1 - KNEE) * over / (over + 1 - KNEE) - over
        levels = np.interp(shown, _light(ramp, 0 if hdr else transfer), ramp * 255).round()
        mix = np.linalg.solve(_to_xyz(BT709), _to_xyz(WIDE.get(primaries, BT709)))
        return cls((light / light[-1]).astype(np.float32), mix.T.astype(np.float32), levels.astype(np.uint8))

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        shown = np.empty(signal.shape, np.uint8)
        for top in range(0, len(signal), 16):  # a strip stays in the CPU's cache
            light = (self.light.take(signal[top : top + 16]) @ self.mix).clip(0, 1)
            shown[top : top + 16] = self.levels.take((np.sqrt(light) * (STEPS - 1)).astype(np.intp))
        return shown


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """What a screen gives out, with white at 1."""
    if transfer == PQ:
        root = signal ** (32 / 2523)
        share = ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        return share * PQ_PEAK_NITS / WHITE_NITS
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return scene**1.2 * HLG_PEAK_NITS / WHITE_NITS
    if transfer == SRGB:
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return signal**GAMMA


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    *corners, white = (np.array([x / y, 1, (1 - x - y) / y]) for x, y in (*primaries, D65))
    matrix = np.stack(corners, axis=1)
    return matrix * np.linalg.solve(matrix, white)
