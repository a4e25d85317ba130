"""A tiny UMT5 with the real width."""

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

WORDS = ["<pad>", "</s>", "<unk>", "a", "fox", "runs", "猫"]


def save_text_encoder(folder):
    """Fill a folder laid out like Wan's, and give the tokenizer and the encoder."""
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="</s>")
    tokenizer.save_pretrained(folder / "tokenizer")
    torch.manual_seed(0)
    config = UMT5Config(vocab_size=len(WORDS), d_model=4096, d_kv=4, d_ff=8, num_layers=2, num_heads=2)
    encoder = UMT5EncoderModel(config).eval()
    encoder.encoder.embed_tokens = encoder.shared
    config.tie_word_embeddings = False  # as published: untied, yet with the token table stored only once
    config.save_pretrained(folder / "text_encoder")
    weights = {key: value for key, value in encoder.state_dict().items() if "embed_tokens" not in key}
    save_file(weights, folder / "text_encoder" / "model.safetensors")
    return tokenizer, encoder
