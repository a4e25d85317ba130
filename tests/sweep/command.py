"""Running `recap sweep` at a small size, and reading what it wrote."""

import argparse
import csv
import json
import re
from pathlib import Path

from recap_core.cli import main
from recap_core.cli.settings import add_setting_options

ROOT = Path(__file__).parents[2]
SMALL = ["--backbone", "mini", "--frames", "21", "--width", "32", "--height", "32", "--flow", "dis"]
QUICK = [*SMALL, "--seeds", "0-1", "--identity-model", "none"]
PAIR = ["--setting", "off=--sink-strength 1 --bank-frames 0", "--setting", "on="]
PROMPT = "meadow, ball on the left"
OWN_PAGE = (ROOT / "docs/own-ideas.md").read_text(encoding="utf-8")
OWN_FILES = dict(re.findall(r"Save this as `(.*?)`:\s+```py\n(.*?)```", OWN_PAGE, re.DOTALL))


def sweep(folder, *flags):
    return main(["sweep", str(folder / "prompts.txt"), "--output", str(folder / "out"), *QUICK, *flags])


def summary(folder):
    return json.loads((folder / "out/results.json").read_text(encoding="utf-8"))


def rows(folder):
    with (folder / "out/results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def common(*flags):
    parser = argparse.ArgumentParser()
    add_setting_options(parser)
    return parser.parse_args(flags)
