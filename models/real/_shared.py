"""What the exporters of pretrained models have in common."""

from collections.abc import Sequence
from typing import Any

import torch

from models.support import MODELS

OUTPUT = MODELS.parent / ".cache" / "real"
OUTPUT.mkdir(parents=True, exist_ok=True)


def tokenize(tokenizer: Any, texts: Sequence[str]) -> dict[str, torch.Tensor]:
    encoded = tokenizer(list(texts), padding=True, return_tensors="pt")
    return {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"]}
