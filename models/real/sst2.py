"""Traces distilbert/distilbert-base-uncased-finetuned-sst-2-english (Apache-2.0), a sentiment classifier."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from models.real._shared import OUTPUT, Logits, text_answers, tokenize
from models.support import save, write_answers

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = [
    "A warm, funny and beautifully acted film.",
    "A dull waste of two hours.",
    "Wonderful.",
    "The plot makes no sense, the jokes fall flat, and the cast look as bored as the audience.",
]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model = Logits(AutoModelForSequenceClassification.from_pretrained(NAME)).eval()
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    traced = torch.jit.trace(model, (tokenize(tokenizer, SENTENCES),), strict=False)
    save(traced, OUTPUT / "sst2", {"config.json": model.classifier.config.to_json_string()})
    write_answers(OUTPUT / "sst2", text_answers(model, tokenizer, SENTENCES))
