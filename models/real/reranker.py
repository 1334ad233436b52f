"""Traces cross-encoder/ms-marco-MiniLM-L6-v2 (Apache-2.0) by the recipe in docs/exporting.md."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from models.real._shared import OUTPUT, Logits
from models.support import save, write_answers

NAME = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUESTION = "How long do tortoises live?"
PASSAGES = ["Giant tortoises often live for more than a hundred years.", "The bridge is closed on Sundays."]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model = Logits(AutoModelForSequenceClassification.from_pretrained(NAME)).eval()
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    example = dict(tokenizer(["Short.", "A somewhat longer sentence."], padding=True, return_tensors="pt"))
    traced = torch.jit.trace(model, (example,), strict=False)
    other = dict(tokenizer("Is it right at another size?", "And for a pair?", return_tensors="pt"))
    torch.testing.assert_close(traced(other), model(other))
    save(traced, OUTPUT / "reranker")
    pairs = [dict(tokenizer(QUESTION, passage, return_tensors="pt")) for passage in PASSAGES]
    write_answers(OUTPUT / "reranker", {"pairs": [{"args": [pair], "result": model(pair)} for pair in pairs]})
