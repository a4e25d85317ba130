"""The options that need no torch, which takes longer to import than many an export takes."""

import argparse
from typing import TypeVar

from ..novelty.flow_spec import FLOWS, FlowSpec
from ..paths import typed_path

T = TypeVar("T")

PRECISIONS = ("float32", "bfloat16", "float16")  # the names in `devices.DTYPES`

path = typed_path  # the type of every option that names a file


def given_or(given: T | None, default: T) -> T:
    return default if given is None else given


def add_device_options(parser: argparse.ArgumentParser, dtype: bool = True) -> None:
    parser.add_argument("--device", help="such as cuda:1, mps or cpu (default: the GPU, if there is one)")
    if dtype:
        parser.add_argument("--dtype", choices=PRECISIONS, help="default: 16 bits on a GPU, float32 on a CPU")


def add_flow_options(parser: argparse.ArgumentParser, default: str = FlowSpec.method) -> None:
    add = parser.add_argument_group("optical flow").add_argument
    add("--flow", choices=FLOWS, help=f"default: {default}; dis is weaker but needs no download")
    add("--flow-weights", type=path, metavar="FILE", help="for raft (default: torchvision's RAFT-small)")
    add("--flow-iterations", type=int, metavar="N", help=f"for raft (default: {FlowSpec.iterations})")


def flow_spec(args: argparse.Namespace, base: FlowSpec | None = None) -> FlowSpec:
    base = base or FlowSpec()
    method = given_or(args.flow, "raft" if args.flow_weights else base.method)
    return FlowSpec(method, given_or(args.flow_weights, base.weights), given_or(args.flow_iterations, base.iterations))
