"""Means and paired differences, with intervals that respect how the videos were drawn."""

from dataclasses import dataclass

import numpy as np

from ..errors import require

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float] | None  # None with a single video
    videos: int


@dataclass(frozen=True)
class Comparison:
    difference: Estimate
    wins: float  # the share of pairs; a tie is half a win

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.difference.interval is not None and self.difference.interval[0] * self.difference.interval[1] > 0


def estimate(values: np.ndarray) -> Estimate | None:
    """From `[prompts, seeds]`, with NaN where there is no value.

    Videos that share a prompt are alike, and so are those that share a seed, so both count as random factors.
    """
    absent = np.isnan(values)
    values = values[~absent.all(1)][:, ~absent.all(0)]
    if not values.size:
        return None
    mean, videos = float(np.nanmean(values)), int((~absent).sum())
    if videos == 1:
        return Estimate(mean, None, videos)
    variance, freedom = _variance_of_mean(values)
    margin = float(require("scipy.stats").t.ppf((1 + CONFIDENCE) / 2, freedom) * variance**0.5)
    return Estimate(mean, (mean - margin, mean + margin), videos)


def _variance_of_mean(values: np.ndarray) -> tuple[float, float]:
    """From a two-way analysis of variance, with Satterthwaite's degrees of freedom."""
    if 1 in values.shape:
        return values.var(ddof=1) / values.size, values.size - 1
    by_prompt, by_seed = np.nanmean(values, 1), np.nanmean(values, 0)
    prompts, seeds = len(by_prompt) - 1, len(by_seed) - 1
    residue = np.nansum((values - by_prompt[:, None] - by_seed + np.nanmean(values)) ** 2) / (prompts * seeds)
    parts = np.array(
        [by_prompt.var(ddof=1) / len(by_prompt), by_seed.var(ddof=1) / len(by_seed), -residue / values.size]
    )
    freedoms = np.array([prompts, seeds, prompts * seeds])
    if parts.sum() <= parts.max():  # one factor shows no effect beyond the residue, or neither does
        return abs(parts).max(), float(freedoms[abs(parts).argmax()])
    return parts.sum(), max(min(prompts, seeds), parts.sum() ** 2 / (parts**2 / freedoms).sum())


def compare(values: np.ndarray, reference: np.ndarray, lower_wins: bool = False) -> Comparison | None:
    """Each video against the reference's video of the same prompt and seed."""
    gains = values - reference
    if (difference := estimate(gains)) is None:
        return None
    signs = np.sign(gains[~np.isnan(gains)]) * (-1 if lower_wins else 1)
    return Comparison(difference, float(signs.mean() + 1) / 2)
