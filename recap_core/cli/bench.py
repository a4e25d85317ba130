"""`recap bench`."""

import argparse
import re
import time
from typing import Any

import torch

from ..bench.comparisons import ram_growth
from ..bench.report import BLOCKS_PER_MINUTE, measure
from ..bench.timing import Stopwatch
from ..bench.workload import Workload
from ..devices import device_and_dtype, device_name, peak_ram
from ..errors import check_range
from ..geometry import Grid
from ..model.backends import CHOICES, choose_backend
from ..model.skeleton import WanShape
from ..paths import write_json
from ..vae.wan import FULL_WIDTH
from . import basics
from .outputs import add_overwrite_option, check_outputs

# On a CPU, a real block takes minutes. Two layers and a quarter of the decoder's width cut both parts
# to about a fifteenth and keep their proportion.
CPU_LAYERS, CPU_DECODER_WIDTH = 2, 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="a few blocks at one size; on a CPU, a small size")
    add("--json", type=basics.path, metavar="FILE", help="also write the figures here")
    add("--size", type=_size, action="append", metavar="WxH", help="default: 832x480 and 480x272")
    add("--layers", type=int, metavar="N", help=f"default: all 30, or {CPU_LAYERS} on a CPU")
    add("--decoder-width", type=int, metavar="N", help=f"default: all {FULL_WIDTH}, or {CPU_DECODER_WIDTH} on a CPU")
    add("--blocks", type=int, metavar="N", help="blocks to time (default: a minute's 80, or 1 on a CPU)")
    add("--attention", choices=CHOICES, help="that of the lossy row (default: int8 on a GPU)")
    add("--cpu-time", action="store_true", help="count processor time, which is steadier on a busy machine")
    add_overwrite_option(parser)
    basics.add_device_options(parser)


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)x(\d+)", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"write a size as 832x480, not {text!r}")
    Grid.of(int(match[1]), int(match[2]))
    return int(match[1]), int(match[2])


def run(args: argparse.Namespace) -> None:
    device, dtype = device_and_dtype(args.device, args.dtype)
    cpu = device.type == "cpu"
    for name in ("layers", "decoder_width", "blocks"):
        if getattr(args, name) is not None:
            check_range(f"--{name.replace('_', '-')}", getattr(args, name), 1, 400)
    check_outputs(args.json, overwrite=args.overwrite)
    shape = WanShape(layers=args.layers or (CPU_LAYERS if cpu else WanShape.layers))
    decoder_width = args.decoder_width or (CPU_DECODER_WIDTH if cpu else FULL_WIDTH)
    sizes = args.size or ([(128, 80) if cpu else (832, 480)] if args.quick else [(832, 480), (480, 272)])
    watch = Stopwatch(
        device,
        blocks=args.blocks or (1 if cpu else 4 if args.quick else BLOCKS_PER_MINUTE),
        warm_up=1 if cpu else 3,
        clock=time.process_time if args.cpu_time else time.perf_counter,
    )

    attention = args.attention or ("int8" if device.type == "cuda" else "exact")
    growth = None if args.quick else ram_growth(device, dtype, (BLOCKS_PER_MINUTE // 2, 5 * BLOCKS_PER_MINUTE))
    report = {
        "version": 1,
        "device": device_name(device),
        "dtype": str(dtype).removeprefix("torch."),
        "torch": torch.__version__,
        "threads": torch.get_num_threads(),
        "attention": choose_backend(device, dtype),
        "timed_blocks": watch.blocks,
        "ram_growth_mb_30s_to_5min": growth and growth / 1e6,
        "sizes": [measure(Workload(w, h, shape, decoder_width), watch, dtype, attention) for w, h in sizes],
    }
    peak = peak_ram()
    report["peak_ram_gb"] = peak and peak / 1e9
    if args.json:
        write_json(args.json, report)
    _print(report)


def _print(report: dict[str, Any]) -> None:
    _print_facts(report)
    for size in report["sizes"]:
        work, measured = size["workload"], size["measured"]
        print(
            f"\n{work['width']}x{work['height']}, {work['shape']['layers']} layers, VAE width {work['decoder_width']}"
        )
        print(f"{'Measured':<16}{'ms/block':>10}{'s/minute':>10}{'peak GB':>10}{'reserved':>10}{'TFLOP/s':>10}")
        for name, row in measured["runs"].items():
            cells = (_cell(row[key]) for key in ("ms_per_block", "seconds_per_minute", "peak_gb", "reserved_gb"))
            print(f"{name:<16}" + "".join(f"{cell:>10}" for cell in cells))
            for stage, part in row["stages"].items() if name == "recap" else ():
                print(f"  {stage:<14}{part['ms_per_block']:>10.1f}{_cell(part['tflops']):>40}")
        _print_facts(measured["skipped"] | measured)
        print("Counted")
        _print_facts(size["counted"])


def _print_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        if name != "version" and not isinstance(value, dict | list):
            print(f"{name.replace('_', ' '):<36}{_cell(value)}")


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
