"""Architectures that netrun was not tuned for, as `transformers` has them, with one tensor in and one out."""

from typing import Any

import torch
from torch import nn


class Picked(nn.Module):
    def __init__(self, model: nn.Module, result: str, **options: Any) -> None:
        super().__init__()
        self.model, self.result, self.options = model, result, options

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(x, **self.options)[self.result]
        return result


def dinov2_small() -> nn.Module:
    from transformers import Dinov2Config, Dinov2Model

    sizes: dict[str, Any] = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 224}
    return Picked(Dinov2Model(Dinov2Config(**sizes)), "last_hidden_state")


def whisper_base_encoder() -> nn.Module:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    sizes: dict[str, Any] = {
        "d_model": 512,
        "encoder_layers": 6,
        "encoder_attention_heads": 8,
        "encoder_ffn_dim": 2048,
    }
    return Picked(WhisperEncoder(WhisperConfig(**sizes)), "last_hidden_state")


def gpt2() -> nn.Module:
    """The logits for every token of a prompt."""
    from transformers import GPT2Config, GPT2LMHeadModel

    return Picked(GPT2LMHeadModel(GPT2Config()), "logits", use_cache=True)  # type: ignore[no-untyped-call]
