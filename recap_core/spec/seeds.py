"""Lists of seeds, as people type them."""

import re

from ..errors import RecapError, check_range

MAX_SEED = 2**64 - 1
MAX_SEEDS = 1000


def parse_seeds(text: str) -> list[int]:
    """`1, 5, 10-12` as `[1, 5, 10, 11, 12]`, each seed once."""
    seeds: dict[int, None] = {}
    for part in re.findall(r"[^\s,;]+", re.sub(r"\s*[-\u2013]\s*", "-", text)) or [text]:
        if not (found := re.fullmatch(r"(\d{1,20})(?:-(\d{1,20}))?", part)):
            raise RecapError(f"{part[:30]!r} is not a seed. Write a list like 1, 5, 10-12.")
        first, last = int(found[1]), int(found[2] or found[1])
        check_range("A seed", last, 0, MAX_SEED)
        if last < first:
            raise RecapError(f"The seeds {part} run backwards.")
        seeds |= dict.fromkeys(range(first, min(last, first + MAX_SEEDS) + 1))
        if len(seeds) > MAX_SEEDS:
            raise RecapError(f"That is more than {MAX_SEEDS} seeds.")
    return list(seeds)
