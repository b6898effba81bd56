"""Prompts for DeepSeek V4.1, which is published with an encoder in place of a chat template."""

from chimein.prompts.deepseek_v41.prompt import Prompt, image_token_of
from chimein.prompts.deepseek_v41.render import encode

__all__ = ["Prompt", "encode", "image_token_of"]
