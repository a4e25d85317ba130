"""The miniature backbone: a test model with Wan's architecture, which knows three scenes and one ball."""

from ..presets import MINI_CHECKPOINT, MINI_PROMPTS, MINI_VAE

CHECKPOINT, VAE, PROMPTS = MINI_CHECKPOINT, MINI_VAE, MINI_PROMPTS
