"""A sweep's settings: its own flags, with some of `recap generate`'s on top."""

import argparse
import shlex
from collections.abc import Mapping

from ..errors import RecapError
from ..spec.video import VideoSpec
from ..sweep.settings import Setting, check_distinct
from . import Parser, options


def add_setting_options(parser: argparse.ArgumentParser) -> None:
    options.add_video_options(parser)
    options.add_model_options(parser)
    options.add_tuning_options(parser)


def parse_settings(flags_by_name: Mapping[str, str], common: argparse.Namespace) -> list[Setting]:
    """Each is checked here, before any model is loaded."""
    settings = []
    for name, flags in flags_by_name.items():
        try:
            args = _parse(flags, common)
            models = options.model_spec(args)
            video = options.video_spec(args, models.backbone, VideoSpec(models.backbone))
            settings.append(Setting.of(name, " ".join(flags.split()), models, video, options.tuning(args)))
        except (RecapError, ValueError) as error:
            raise RecapError(f"The setting {name!r}: {error}") from None
    check_distinct(settings)
    return settings


def _parse(flags: str, common: argparse.Namespace) -> argparse.Namespace:
    parser = Parser("recap sweep", add_help=False)
    add_setting_options(parser)
    words = shlex.shlex(flags, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # a backslash is part of a Windows path
    own = {name: value for name, value in vars(parser.parse_args(list(words))).items() if value is not None}
    own_length = {"frames": None} if "seconds" in own else {}  # frames would count before seconds
    return argparse.Namespace(**vars(common) | own_length | own)
