"""A BERT encoder in plain PyTorch, with the weight names of Hugging Face's checkpoints."""

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 30522
HEADS = 12


def group(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


class AddNorm(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(features, width)
        self.LayerNorm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.LayerNorm(x + self.dense(y))
        return result


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))

    def forward(self, x: torch.Tensor, keep: torch.Tensor) -> torch.Tensor:
        parts = (self.query, self.key, self.value)
        q, k, v = (part(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        return F.scaled_dot_product_attention(q, k, v, attn_mask=keep).transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = group(self=SelfAttention(width), output=AddNorm(width, width))
        self.intermediate = group(dense=nn.Linear(width, 4 * width))
        self.output = AddNorm(4 * width, width)

    def forward(self, x: torch.Tensor, keep: torch.Tensor) -> torch.Tensor:
        x = self.attention["output"](self.attention["self"](x, keep), x)
        result: torch.Tensor = self.output(F.gelu(self.intermediate["dense"](x)), x)
        return result


class Encoder(nn.Module):
    """Token ids and a padding mask in, hidden states out. Its weights start as BERT's do."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.embeddings = group(
            word_embeddings=nn.Embedding(VOCABULARY, width),
            position_embeddings=nn.Embedding(512, width),
            token_type_embeddings=nn.Embedding(2, width),
            LayerNorm=nn.LayerNorm(width, eps=1e-12),
        )
        self.encoder = group(layer=nn.ModuleList(Block(width) for _ in range(depth)))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tables = self.embeddings
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        x: torch.Tensor = tables["LayerNorm"](
            tables["word_embeddings"](input_ids)
            + tables["token_type_embeddings"](torch.zeros_like(input_ids))
            + tables["position_embeddings"](positions)
        )
        keep = attention_mask[:, None, None, :].bool()
        for block in self.encoder["layer"].children():
            x = block(x, keep)
        return x


class SentenceEncoder(Encoder):
    """An embedding of unit length for each sentence, from its unmasked tokens."""

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = super().forward(input_ids, attention_mask).float()
        return F.normalize(torch.where(attention_mask[:, :, None].bool(), hidden, 0).sum(1))
