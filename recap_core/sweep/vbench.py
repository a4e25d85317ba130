"""VBench-Long: videos laid out for it, its results read back, and Quality, Semantic and Total.

VBench itself needs an environment of its own, so it is never run from here.
"""

import json
import math
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import RecapError
from ..evaluate.figures import Missing, Value
from ..paths import atomic, write_json
from .digests import digest
from .prompts import Script
from .store import Take

# Each dimension's least and greatest raw score, from VBench's scripts/constant.py
QUALITY = {
    "subject_consistency": (0.1462, 1),
    "background_consistency": (0.2615, 1),
    "temporal_flickering": (0.6293, 1),
    "motion_smoothness": (0.706, 0.9975),
    "dynamic_degree": (0, 1),
    "aesthetic_quality": (0, 1),
    "imaging_quality": (0, 1),
}
SEMANTIC = {
    "object_class": (0, 1),
    "multiple_objects": (0, 1),
    "human_action": (0, 1),
    "color": (0, 1),
    "spatial_relationship": (0, 1),
    "scene": (0, 0.8222),
    "appearance_style": (0.0009, 0.2855),
    "temporal_style": (0, 0.364),
    "overall_consistency": (0, 0.364),
}
DIMENSIONS = [*QUALITY, *SEMANTIC]
WEIGHTS = {"dynamic_degree": 0.5}  # the rest weigh 1
QUALITY_SHARE = 0.8
LONGEST_PROMPT = 240  # bytes: VBench adds a clip number to a file name, which may have 255
_UNFIT = re.compile(r'[_/\\<>:"|?*\x00-\x1f]|-Scene')


def aggregates(scores: Mapping[str, float]) -> dict[str, Value]:
    """From raw scores in 0..1. VBench counts a missing dimension as 0; here it withholds what depends on it."""

    def mean(ranges: Mapping[str, tuple[float, float]]) -> Value:
        if lacking := [name for name in ranges if name not in scores]:
            return Missing(f"It lacks {', '.join(lacking)}.")
        total = sum(WEIGHTS.get(name, 1) * (scores[name] - low) / (high - low) for name, (low, high) in ranges.items())
        return total / sum(WEIGHTS.get(name, 1) for name in ranges)

    quality, semantic = mean(QUALITY), mean(SEMANTIC)
    if isinstance(quality, Missing) or isinstance(semantic, Missing):
        return {"quality": quality, "semantic": semantic, "total": Missing("It takes both Quality and Semantic.")}
    return {"quality": quality, "semantic": semantic, "total": QUALITY_SHARE * quality + (1 - QUALITY_SHARE) * semantic}


def read_scores(files: Iterable[Path]) -> dict[str, float]:
    """From `*_eval_results.json` files. Their names hold the time, so of two the later counts."""
    scores = {}
    for file in sorted(files):
        try:
            results = json.loads(file.read_bytes()).items()
            # Where VBench-Long finds no clips, it gives a score of 0 and an empty list of them.
            found = {name: float(result[0]) for name, result in results if result[:2] != [0, []]}
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise RecapError(f"{file} is not a complete VBench result. Delete it, or run VBench again.") from error
        for name, score in found.items():
            if name in DIMENSIONS and not math.isnan(score):  # NaN is VBench's mean of no videos
                if not 0 <= score <= 1:
                    raise RecapError(f"{file} gives {score} for {name}, but VBench's raw scores are in 0..1.")
                scores[name] = score
    return scores


def check_names(scripts: Sequence[Script]) -> None:
    """With VBench's own labels, a video must be named after its prompt."""
    if all(script.labels for script in scripts):
        for script in scripts:
            if (unfit := _UNFIT.search(script.text)) or len(script.text.encode()) > LONGEST_PROMPT:
                fault = f"holds {unfit[0]!r}" if unfit else f"is over {LONGEST_PROMPT} bytes"
                raise RecapError(f"{script.where} {fault}, so VBench cannot take it as a file name. Reword it.")


@dataclass(frozen=True)
class Export:
    """One setting's videos. VBench reuses clips that it has cut, so other videos get another folder."""

    output: Path
    takes: Sequence[Take]

    @property
    def folder(self) -> Path:
        contents = [(take.video.name, take.script.labels) for take in self.takes]
        return self.output.absolute() / "vbench" / f"{self.takes[0].video.parent.name}-{digest(contents)}"

    def scores(self) -> dict[str, float]:
        return read_scores(self.folder.glob("results/*_eval_results.json"))

    def write(self) -> str:
        """Lay the videos out, and give the command to run in VBench's checkout."""
        folder, scripts = self.folder, dict.fromkeys(take.script for take in self.takes)
        numbers = {script: number for number, script in enumerate(scripts)}
        seeds = list(dict.fromkeys(take.seed for take in self.takes))
        standard, manifest = all(script.labels for script in scripts), {}
        for take in self.takes:
            stem = take.script.text if standard else f"p{numbers[take.script]:03}"
            name = f"{stem}-{seeds.index(take.seed)}.mp4"
            manifest[name] = {"prompt": take.script.text, "seed": take.seed}
            with atomic(folder / "videos" / name) as scratch:
                try:
                    scratch.hardlink_to(take.video)
                except OSError:  # the file system has no hard links
                    shutil.copyfile(take.video, scratch)
        write_json(folder / "manifest.json", {"format": "vbench-manifest", "version": 1, "videos": manifest})

        mode, dimensions = ["long_custom_input"], list(QUALITY)
        if standard:
            write_json(folder / "full_info.json", [script.labels for script in scripts])
            mode = ["long_vbench_standard", "--full_json_dir", str(folder / "full_info.json")]
            mode += ["--num_of_samples_per_prompt", str(len(seeds))]
            dimensions = [name for name in DIMENSIONS if any(name in script.labels["dimension"] for script in scripts)]
        places = ["--videos_path", str(folder / "videos"), "--output_path", str(folder / "results")]
        command = ["python", "vbench2_beta_long/eval_long.py", *places, "--mode", *mode, "--dev_flag"]
        return shlex.join([*command, "--dimension", *dimensions])
