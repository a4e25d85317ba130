"""Prompts as the transformer takes them: 512 rows of UMT5 output, zero after the prompt's end."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ..devices import free_memory
from ..errors import RecapError, require
from ..files import read_tensors
from ..hub import HubFile
from ..paths import typed_path

log = logging.getLogger(__name__)

TEXT_TOKENS = 512
ENCODER_ADVICE = "Use the UMT5-XXL text encoder (in ComfyUI: Load CLIP with type wan)."


def fit_embeds(embeds: Tensor, width: int) -> Tensor:
    """Cut or zero-pad one prompt to `[1, 512, width]`. The model was trained to see the zeros."""
    if embeds.ndim not in (2, 3) or embeds.shape[-1] != width:
        raise RecapError(
            f"The prompt's embedding is {list(embeds.shape)}, but the backbone takes rows of {width}. {ENCODER_ADVICE}"
        )
    if embeds.ndim == 3 and len(embeds) != 1:
        raise RecapError(f"The conditioning holds {len(embeds)} prompts; a video takes one at a time.")
    rows = embeds.reshape(-1, width).float().cpu()
    if not rows.isfinite().all():
        raise RecapError("The prompt's embedding holds NaN or infinity. Run the text encoder in bf16 or fp32.")
    if rows[TEXT_TOKENS:].any():
        log.warning("The prompt is longer than %d tokens. The rest is left out.", TEXT_TOKENS)
    return torch.nn.functional.pad(rows, (0, 0, 0, TEXT_TOKENS - len(rows)))[None]


def live_rows(embeds: Tensor) -> Tensor:
    """A prompt without the zero rows that pad it."""
    rows = embeds.reshape(-1, embeds.shape[-1]).float().cpu()
    return rows[: max(rows.any(dim=1).nonzero().flatten().tolist(), default=0) + 1].clone()


def read_prompts(path: Path) -> dict[str, Tensor]:
    """Ready-made embeddings by their text. The file's few rows for each are repeated to fill all 512."""
    return {text: rows.float()[torch.arange(TEXT_TOKENS) % len(rows)] for text, rows in read_tensors(path).items()}


@torch.inference_mode()
def encode_prompts(prompts: Sequence[str], source: str, device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    """Encode with UMT5, which is released again before this returns.

    It runs on the CPU where the device lacks the room, or bfloat16: its activations overflow float16.

    `source` is a hub name or a folder: a Wan pipeline with `text_encoder` and `tokenizer` inside, or
    a folder that holds the encoder and its tokenizer together.
    """
    transformers = require("transformers")
    if dtype == torch.float16:
        device, dtype = torch.device("cpu"), torch.bfloat16
    if typed_path(source).is_dir():
        source = str(typed_path(source))
    else:
        HubFile(source, "text_encoder/config.json").fetch("the text encoder, in a folder with the rest of it")
    flat = Path(source, "config.json").is_file()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source, subfolder="" if flat else "tokenizer", trust_remote_code=False
        )
        encoder, report = transformers.UMT5EncoderModel.from_pretrained(
            source, subfolder="" if flat else "text_encoder", dtype=dtype, output_loading_info=True
        )
    except Exception as error:  # a damaged file raises nearly anything, and the tokenizer a bare Exception
        raise RecapError(
            f"Could not load the text encoder {source}: {str(error).splitlines()[0]} "
            "Name a local copy of it, or give the prompt as embeddings."
        ) from error
    missing = set(report["missing_keys"])
    if "shared.weight" not in missing:  # Wan's file stores the token table once, under this name
        encoder.encoder.embed_tokens = encoder.shared
    if lacking := sorted(missing - {"encoder.embed_tokens.weight"}):
        raise RecapError(f"{source} is not a complete UMT5 encoder: it lacks {lacking[0]}.")
    if 1.1 * sum(weight.nbytes for weight in encoder.parameters()) > free_memory(device):
        device = torch.device("cpu")
    encoder.to(device).eval()

    def encode(prompt: str) -> Tensor:
        prompt = " ".join(prompt.split())
        ids = tokenizer(prompt, truncation=True, max_length=TEXT_TOKENS, return_tensors="pt").input_ids
        if len(tokenizer.tokenize(prompt)) >= TEXT_TOKENS:
            log.warning("The prompt is longer than %d tokens. The rest is left out.", TEXT_TOKENS)
        rows = encoder(ids.to(device)).last_hidden_state
        return fit_embeds(rows, rows.shape[-1])

    return [encode(prompt) for prompt in prompts]
