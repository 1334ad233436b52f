"""What the exporters of pretrained models have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from models.support import MODELS

OUTPUT = MODELS.parent / ".cache" / "real"
OUTPUT.mkdir(parents=True, exist_ok=True)


class Logits(torch.nn.Module):
    """A text classifier that takes and returns plain dicts, so that it can be traced."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, tokens: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {"logits": self.classifier(**tokens).logits}


def tokenize(tokenizer: Any, texts: Sequence[str]) -> dict[str, torch.Tensor]:
    encoded = tokenizer(list(texts), padding=True, return_tensors="pt")
    return {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"]}


def text_answers(model: Callable[..., Any], tokenizer: Any, sentences: Sequence[str]) -> dict[str, Any]:
    """The eager model's answers to each sentence alone, and to all of them padded."""
    *singles, padded = [tokenize(tokenizer, texts) for texts in [*([text] for text in sentences), sentences]]
    return {
        "sentences": list(sentences),
        "singles": [{"args": [tokens], "result": model(tokens)} for tokens in singles],
        "padded": {"args": [padded], "result": model(padded)},
    }
