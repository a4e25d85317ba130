"""The `recap` command. Each command's module has `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ..errors import RecapError, is_out_of_memory

COMMANDS = {
    "demo": "show the memory at work on a miniature model; needs no download",
    "generate": "make a video",
    "export": "add music, change the rate or size, and write a file to deliver or edit",
    "novelty": "score any video as if it had been generated",
    "evaluate": "measure drift and motion in videos",
    "sweep": "generate and evaluate prompts x seeds x settings",
    "bench": "time each stage on this machine, with random weights",
    "check": "try an install end to end with real weights, and write a report for a bug",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RecapError(f"{message}. See '{self.prog} --help'.")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, so a polite kill may clean up as Ctrl-C does
        argv = sys.argv[1:]
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name in any script must not crash a pipe that is not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recap_core").setLevel(logging.INFO)
    parser = Parser(prog="recap", description="Minutes-long video from a causal Wan model, in fixed memory.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if name in argv[:1]:  # import one command only: each has its own dependencies
                module = import_module(f".{name}", __name__)
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        args = parser.parse_args(argv)
        args.run(args)
    except (RecapError, OSError) as error:
        print(f"recap: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print(
            f"recap: Out of memory. Lower the size or close other programs. {error}".splitlines()[0],
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
