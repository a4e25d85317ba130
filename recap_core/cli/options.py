"""Options that several commands share, and the models and settings that they name."""

import argparse
import logging
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..devices import DTYPES, pick_device, pick_dtype, release_memory
from ..dino import DINO_REPO, load_dino
from ..errors import RecapError, check_range
from ..files import read_tensor, read_tensors
from ..files.names import typed_path
from ..hub import TEXT_ENCODER_REPO, WAN_VAE, HubFile
from ..memory import POLICIES
from ..memory.policy import BASELINE, MemorySettings
from ..model.checkpoint import read_checkpoint
from ..model.load import load_transformer
from ..model.lora import read_lora
from ..model.skeleton import WanShape
from ..model.text import encode_prompts, fit_embeds, read_prompts
from ..novelty.admission import ADMISSIONS, Supplies, open_admission
from ..novelty.flow import RAFT_ITERATIONS, Flow, Raft, dis, fetch_raft, load_raft
from ..novelty.scorer import NoveltySettings, ScorerMaker
from ..presets import BACKBONES
from ..request import Models, Tuning
from ..vae.stream import build_decoder

log = logging.getLogger(__name__)


path = typed_path  # the type of every option that names a file


def _text_encoder(text: str) -> str:
    source = path(text)
    if source.is_dir():
        return str(source)
    if source.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", text):
        raise RecapError(
            f"--text-encoder takes a folder in transformers' layout, or a hub name such as {TEXT_ENCODER_REPO}. "
            f"{text} is neither."
        )
    return text


def add_device_options(parser: argparse.ArgumentParser, dtype: bool = True) -> None:
    parser.add_argument("--device", help="such as cuda:1, mps or cpu (default: the GPU, if there is one)")
    if dtype:
        parser.add_argument("--dtype", choices=DTYPES, help="default: 16 bits on a GPU, float32 on a CPU")


def device_and_dtype(args: argparse.Namespace) -> tuple[torch.device, torch.dtype]:
    device = pick_device(args.device)
    return device, DTYPES[args.dtype] if args.dtype else pick_dtype(device)


def add_flow_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("optical flow").add_argument
    add("--flow", choices=("raft", "dis"), default="raft", help="dis is weaker but needs no download")
    add("--flow-weights", type=path, metavar="FILE", help="for raft (default: torchvision's RAFT-small)")
    add("--flow-iterations", type=int, default=RAFT_ITERATIONS, metavar="N", help="default: %(default)s")


def load_flow(args: argparse.Namespace, device: torch.device) -> Flow:
    if args.flow == "dis":
        return dis
    check_range("--flow-iterations", args.flow_iterations, 1, 32)
    return Raft(load_raft(args.flow_weights or fetch_raft()).to(device), args.flow_iterations)


def add_novelty_options(parser: argparse.ArgumentParser) -> None:
    add_flow_options(parser)
    add = parser.add_argument_group("novelty").add_argument
    add("--admission", choices=ADMISSIONS, default="flow", help="what enters the bank (default: %(default)s)")
    add("--dino", default=DINO_REPO, metavar="DIR", help="for dino: a folder or a hub name (default: %(default)s)")
    add("--entry-boost", action="store_true", help="favour subjects that cross the border")
    add("--every-picture", action="store_true", help="follow all pictures, not one in four")


def load_scorer(args: argparse.Namespace, device: torch.device) -> ScorerMaker:
    supplies = Supplies(
        flow=partial(load_flow, args, device),
        dino=partial(load_dino, args.dino, device),
        settings=NoveltySettings(args.entry_boost, args.every_picture),
    )
    return open_admission(args.admission, supplies)


def add_memory_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("memory (counts are latent frames, of 4 pictures each)").add_argument
    add("--memory", choices=POLICIES, default="recap", help="default: %(default)s")
    add("--sink-strength", type=float, metavar="X", help="default: 5 with recap; 1 is off")
    add("--bank-frames", type=float, metavar="X", help="default: 1 with recap; 0 is off")
    add("--window", type=int, metavar="N", help="sink and block included (default: the backbone's)")
    add("--sink-frames", type=int, metavar="N", help="default: the backbone's, and at least 1 with RECAP")
    add("--positions", choices=("window", "absolute"), help="default: the backbone's")


def memory_settings(args: argparse.Namespace) -> MemorySettings:
    """RECAP's defaults hold only where it is the memory, so a rival refuses nothing but what was asked for."""
    if args.memory != "recap" and getattr(args, "admission", "flow") != "flow":
        raise RecapError(f"--admission chooses what enters RECAP's bank, and the memory {args.memory} has none.")
    defaults = MemorySettings() if args.memory == "recap" else BASELINE
    strength = defaults.sink_strength if args.sink_strength is None else args.sink_strength
    return MemorySettings(
        policy=args.memory,
        sink_strength=None if strength == 1 else strength,
        bank_frames=defaults.bank_frames if args.bank_frames is None else args.bank_frames,
        window=args.window,
        sink_frames=args.sink_frames,
        positions=args.positions,
    )


def add_model_options(parser: argparse.ArgumentParser, backbones: Collection[str] = BACKBONES) -> None:
    add = parser.add_argument_group("models (default: the published files, downloaded once)").add_argument
    add("--backbone", choices=backbones, default="self-forcing", help="default: %(default)s")
    add("--checkpoint", type=path, metavar="FILE", help=".pt or .safetensors")
    add("--lora", type=path, metavar="FILE")
    add("--vae", type=path, metavar="FILE", help="the Wan 2.1 VAE, or the lossy taew2_1")
    add(
        "--text-encoder",
        type=_text_encoder,
        default=TEXT_ENCODER_REPO,
        metavar="DIR",
        help="UMT5 in transformers' layout",
    )
    add("--fp8", action="store_true", help="lossy: store the backbone's matrices in 8 bits")
    add_device_options(parser)


def check_files(args: argparse.Namespace, *, vae: bool = True) -> None:
    """Refuse a wrong model file before anything is downloaded or loaded. The files are mapped, not read."""
    if vae and args.vae:
        build_decoder(read_tensors(args.vae), torch.device("meta"), torch.float32, args.vae.name)
    if args.checkpoint:
        weights = read_checkpoint(args.checkpoint, BACKBONES[args.backbone])
        if args.lora:
            read_lora(args.lora, weights)
    elif args.lora:
        read_tensors(args.lora)


def read_embeds(file: Path) -> Tensor:
    return fit_embeds(read_tensor(file, "prompt_embeds"), WanShape.text_dim)


def load_models(args: argparse.Namespace, *, pictures: bool, bank: bool) -> Models:
    """Only what the run needs, smallest first."""
    backbone, (device, dtype) = BACKBONES[args.backbone], device_and_dtype(args)
    if backbone.terms and not args.checkpoint:
        log.warning("%s: %s", backbone.name, backbone.terms)
    scorer = load_scorer(args, device) if bank else None
    decoder = None
    if pictures or bank:
        vae = _local(args.vae or backbone.vae or WAN_VAE, "--vae")
        decoder = build_decoder(read_tensors(vae), device, dtype, vae.name)
    lora = args.lora or backbone.lora
    transformer = load_transformer(
        _local(args.checkpoint or backbone.checkpoint, "--checkpoint"),
        device,
        dtype,
        backbone=backbone,
        loras=[_local(lora, "--lora")] if lora else [],
        fp8=args.fp8,
    )
    return Models(transformer, decoder, scorer)


def _local(file: Path | HubFile, option: str) -> Path:
    return file if isinstance(file, Path) else file.fetch(option)


def embed_texts(args: argparse.Namespace, texts: Sequence[str]) -> list[Tensor]:
    backbone = BACKBONES[args.backbone]
    if backbone.prompts:
        known = read_prompts(backbone.prompts)
        if unknown := [text for text in texts if text not in known]:
            raise RecapError(f"{backbone.name} does not know {unknown[0]!r}. It knows: {'; '.join(known)}.")
        return [known[text] for text in texts]
    device, dtype = device_and_dtype(args)
    embeds = encode_prompts(texts, args.text_encoder, device, dtype)
    release_memory(device)
    return embeds


def add_tuning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("speed and memory").add_argument
    add(
        "--compile",
        action="store_true",
        help="torch.compile, with CUDA graphs; the first block takes minutes",
    )
    add("--overlap", action="store_true", help="on a GPU, decode and score beside the clean pass")
    add("--free-memory", type=float, metavar="GB", help="device memory to use besides the weights")


def tuning(args: argparse.Namespace) -> Tuning:
    if args.free_memory is not None:
        check_range("--free-memory", args.free_memory, 0, 100_000)
    free = None if args.free_memory is None else args.free_memory * 1e9
    return Tuning(free_bytes=free, compile=args.compile, overlap=args.overlap)
