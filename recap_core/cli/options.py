"""Options that several commands share, and the specs that they make.

An option that was not given is None, and leaves the value of a `base` spec: a run's own, or the default.
"""

import argparse
import re
from collections.abc import Collection
from functools import partial
from typing import Any

from ..dino import DINO_REPO
from ..errors import RecapError, check_range
from ..files.own import TYPED, OwnClass, lacks_file
from ..helios.model import backbone_of
from ..hub import TEXT_ENCODER_REPO
from ..memory import POLICIES, Memory
from ..memory.policy import BASELINE, MemorySettings
from ..memory.recap import RecapMemory
from ..novelty.admission import ADMISSIONS, uses_flow
from ..novelty.rule import Scorer
from ..presets import EVERY_BACKBONE, Backbone, HeliosBackbone
from ..request import Tuning
from ..spec.models import ATTENTIONS, ModelSpec, ScorerSpec
from ..spec.video import VideoSpec, seconds_for
from .basics import add_device_options, add_flow_options, flow_spec, given_or, path


def model_source(text: str) -> str:
    """A folder, by its whole path so that workers and later runs find it, or else a hub name."""
    return str(path(text).absolute()) if text and path(text).is_dir() else text


def _text_encoder(text: str) -> str:
    if not path(text).is_dir() and (path(text).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", text)):
        raise RecapError(
            f"--text-encoder takes a folder in transformers' layout, or a hub name such as {TEXT_ENCODER_REPO}. "
            f"{text} is neither."
        )
    return model_source(text)


def _name_or_file(names: Collection[str], base: type, text: str) -> str:
    if text in names:
        return text
    if not TYPED.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}, or a Python file")
    return OwnClass.read(text, base)


def _choice_or_own(names: Collection[str], base: type) -> dict[str, Any]:
    """An option's type. Only here does a text become the user's own code."""
    return {"type": partial(_name_or_file, names, base), "metavar": f"{{{','.join(names)},FILE.py}}"}


def _named(given: str | None, stored: str, flag: str) -> str:
    if given is None and lacks_file(stored):
        raise RecapError(
            f"The run was made with {stored}, a class in its maker's own Python file. A run never loads code, "
            f"so name that file again with {flag} FILE.py, if you trust it."
        )
    return given_or(given, stored)


def add_novelty_options(parser: argparse.ArgumentParser) -> None:
    add_flow_options(parser)
    add = parser.add_argument_group("novelty").add_argument
    add(
        "--admission",
        **_choice_or_own(ADMISSIONS, Scorer),
        help="flow, the paper's rule, by default; unseen keeps more of the cast",
    )
    add("--dino", type=model_source, metavar="DIR", help=f"for dino: a folder or a hub name (default: {DINO_REPO})")
    add("--entry-boost", action="store_true", default=None, help="favour subjects that cross the border")
    add("--every-picture", action="store_true", default=None, help="follow every frame, not one in four")


def scorer_spec(args: argparse.Namespace, base: ScorerSpec | None = None) -> ScorerSpec:
    base = base or ScorerSpec()
    return ScorerSpec(
        _named(args.admission, base.admission, "--admission"),
        flow_spec(args, base.flow),
        given_or(args.dino, base.dino),
        given_or(args.entry_boost, base.entry_boost),
        given_or(args.every_picture, base.every_frame),
    )


def idle_options(args: argparse.Namespace, scorer: ScorerSpec | None) -> list[str]:
    """A line for each novelty option that was given and can have no effect."""
    flow = scorer is not None and uses_flow(scorer.admission)
    raft = flow and scorer is not None and scorer.flow.method == "raft"
    acts = {"admission": scorer, "dino": scorer and scorer.admission == "dino", "flow_weights": raft}
    acts |= {"flow_iterations": raft, "flow": flow, "entry_boost": flow, "every_picture": flow}
    reason = "this admission rule and flow method do not use it" if scorer else "there is no bank"
    idle = (name for name, used in acts.items() if not used and getattr(args, name) is not None)
    return [f"--{name.replace('_', '-')} has no effect: {reason}." for name in idle]


def add_memory_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("memory (counts are latent frames, of 4 frames each)").add_argument
    add("--memory", **_choice_or_own(POLICIES, Memory), help="default: recap")
    add("--sink-strength", type=float, metavar="X", help="default: 5 with recap; 1 is not reinforced")
    add("--bank-frames", type=float, metavar="X", help="default: 1 with recap; 0 is off")
    add("--window", type=int, metavar="N", help="sink and block included (default: the backbone's)")
    add("--sink-frames", type=int, metavar="N", help="default: the backbone's, and at least 1 with RECAP")
    add("--positions", choices=("window", "absolute"), help="default: the backbone's")


def _memory(args: argparse.Namespace, base: MemorySettings) -> MemorySettings:
    """RECAP's defaults hold only where it is the memory, so a rival refuses nothing but what was asked for."""
    policy = _named(args.memory, base.policy, "--memory")
    is_recap = issubclass(policy.load(), RecapMemory) if isinstance(policy, OwnClass) else policy == "recap"
    if policy != base.policy:
        base = MemorySettings() if is_recap else BASELINE
    if policy in POLICIES and not is_recap and args.admission not in (None, "flow"):
        raise RecapError(f"--admission chooses what enters RECAP's bank, and the memory {policy} has none.")
    return MemorySettings(
        policy,
        given_or(args.sink_strength, base.sink_strength),
        given_or(args.bank_frames, base.bank_frames),
        given_or(args.window, base.window),
        given_or(args.sink_frames, base.sink_frames),
        given_or(args.positions, base.positions),
    )


def add_video_options(parser: argparse.ArgumentParser, seconds: float = VideoSpec.seconds) -> None:
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=float, metavar="S", help=f"the total, any start included (default: {seconds})")
    length("--frames", type=int, metavar="N", help="the length in frames, at the backbone's rate")
    add = parser.add_argument
    add("--width", type=int, metavar="W", help="default: the backbone's, such as 832")
    add("--height", type=int, metavar="H", help="default: the backbone's, such as 480")
    add_memory_options(parser)


def video_spec(args: argparse.Namespace, backbone: Backbone, base: VideoSpec, seed: int | None = None) -> VideoSpec:
    return VideoSpec(
        backbone,
        given_or(args.seconds, base.seconds) if args.frames is None else seconds_for(args.frames, backbone),
        given_or(args.width, base.width),
        given_or(args.height, base.height),
        given_or(seed, base.seed),
        _memory(args, base.memory),
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models (default: the published files, downloaded once)").add_argument
    add("--backbone", choices=EVERY_BACKBONE, help=f"default: {ModelSpec.backbone.name}")
    add("--checkpoint", type=path, metavar="FILE", help=".pt, .safetensors, or a folder in diffusers' layout")
    add("--lora", type=path, action="append", metavar="FILE", help="on top of the backbone's own; may be repeated")
    add("--vae", type=path, metavar="FILE", help="the backbone's VAE, or a lossy one such as taew2_1")
    add("--text-encoder", type=_text_encoder, metavar="DIR", help="UMT5 in transformers' layout")
    add("--fp8", action="store_true", default=None, help="lossy: the backbone's matrices in 8 bits")
    add(
        "--attention", choices=ATTENTIONS, help="default: exact; sage and int8 are lossy, and quicker on a GeForce card"
    )
    add_device_options(parser)
    add_novelty_options(parser)
    add = parser.add_argument_group("with --backbone helios, whose --checkpoint is a folder").add_argument
    add("--steps", type=int, metavar="N", help="in each stage (default: 50, 20 and 2 for Base, Mid and Distilled)")
    add("--guidance", type=float, metavar="X", help="for Base and Mid (default: 5)")
    add("--offload", action=argparse.BooleanOptionalAction, help="default: if the weights do not fit the device")


def model_spec(args: argparse.Namespace, base: ModelSpec | None = None) -> ModelSpec:
    base = base or ModelSpec()
    if args.backbone not in (None, base.backbone.name):
        base = ModelSpec(EVERY_BACKBONE[args.backbone])
    return ModelSpec(
        _backbone(args, base.backbone),
        given_or(args.checkpoint, base.checkpoint),
        tuple(given_or(args.lora, base.loras)),
        given_or(args.vae, base.vae),
        given_or(args.text_encoder, base.text_encoder),
        scorer_spec(args, base.scorer),
        given_or(args.fp8, base.fp8),
        given_or(args.attention, base.attention),
        given_or(args.dtype, base.dtype),
        args.device,
    )


def _backbone(args: argparse.Namespace, backbone: Backbone) -> Backbone:
    if isinstance(backbone, HeliosBackbone):
        found = backbone_of(args.checkpoint) if args.checkpoint else backbone
        return (backbone if found.variant == backbone.variant else found).with_settings(args.steps, args.guidance)
    if given := [name for name in ("steps", "guidance", "offload") if getattr(args, name) is not None]:
        raise RecapError(f"--{given[0]} does not apply to --backbone {backbone.name}.")
    return backbone


def add_tuning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("speed and memory").add_argument
    add("--free-memory", type=float, metavar="GB", help="device memory to use besides the weights")


def tuning(args: argparse.Namespace) -> Tuning:
    if args.free_memory is not None:
        check_range("--free-memory", args.free_memory, 0, 100_000)
    return Tuning(free_bytes=None if args.free_memory is None else args.free_memory * 1e9, weights_in_ram=args.offload)
