"""Traces sentence-transformers/all-MiniLM-L6-v2 (Apache-2.0): a dict of token ids in, unit-length embeddings out."""

from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from models.real._shared import OUTPUT, text_answers, tokenize
from models.support import save, write_answers

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is playing a guitar on stage.",
    "Someone performs music in front of an audience.",
    "The central bank raised interest rates by a quarter of a point, its third increase this year.",
    "Cats sleep.",
    "Où est la gare, s'il vous plaît ? 😀",
    "Preheat the oven, butter a tin, and fold the flour into the eggs without knocking the air out of them.",
    "The quick brown fox jumps over the lazy dog.",
    "Dogs bark.",
]


class Embedder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(NAME, add_pooling_layer=False)

    def forward(self, tokens: dict[str, torch.Tensor]) -> torch.Tensor:
        hidden = self.encoder(input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"])[0]
        mask = tokens["attention_mask"].unsqueeze(-1).to(hidden.dtype)
        return torch.nn.functional.normalize((hidden * mask).sum(1) / mask.sum(1), dim=1)


def pretrained() -> tuple[Embedder, Any]:
    return Embedder().eval(), AutoTokenizer.from_pretrained(NAME)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model, tokenizer = pretrained()
    # The example is padded, or the trace would leave the mask out.
    save(torch.jit.trace(model, (tokenize(tokenizer, SENTENCES),)), OUTPUT / "minilm")
    tokenizer.save_pretrained(OUTPUT / "minilm-tokenizer")
    write_answers(OUTPUT / "minilm", text_answers(model, tokenizer, SENTENCES))
