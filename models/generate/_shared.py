"""Saving a tiny transformers model with the package's own exporter, and recording what `generate` answers."""

import argparse
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import torch

from models.support import MODELS
from python.exporter.tasks import export_model

PAD, END, START = 0, 1, 2


def export(name: str, model: Any, tokenizer: Any = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        for part in filter(None, (model, tokenizer)):
            part.save_pretrained(folder)
        switches = dict.fromkeys(("trust_remote_code", "no_tokenizer", "verbose"), False)
        options = {"task": None, "revision": None, "dtype": "float32", **switches}
        export_model(argparse.Namespace(name=str(folder), folder=folder, **options))
        target = MODELS / "generate" / f"{name}.pt2"
        with zipfile.ZipFile(folder / "model.pt2") as saved, zipfile.ZipFile(target, "w") as small:
            for record in saved.namelist():
                if not record.endswith("/serialization_id"):
                    method = zipfile.ZIP_DEFLATED if record.endswith(".json") else zipfile.ZIP_STORED
                    small.writestr(zipfile.ZipInfo(record), saved.read(record), method)
        if name == "tagger":
            (MODELS / "generate" / "tagger_checks.json").write_text((folder / "checks.json").read_text() + "\n")


def answer(model: Any, prompt: list[int], **options: Any) -> list[int]:
    """The new tokens of `generate`, without the end token."""
    ids = torch.tensor([prompt])
    # Dynamic RoPE remembers the longest text so far, until a short one resets it.
    model.generate(ids[:, :1], max_new_tokens=1)
    output = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    tokens = output[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist()
    ends = torch.tensor(model.generation_config.eos_token_id).flatten().tolist()
    return tokens[: next((at for at, token in enumerate(tokens) if token in ends), len(tokens))]


def sure_answers(model: Any, lengths: tuple[int, ...], vocabulary: int, **options: Any) -> list[dict[str, Any]]:
    """For each length, a random prompt whose answer survives far more noise than rounding adds."""

    def add_noise(_module: Any, _arguments: Any, logits: torch.Tensor) -> torch.Tensor:
        return logits + 5e-4 * torch.randn_like(logits)

    cases: list[dict[str, Any]] = []
    while len(cases) < len(lengths):
        prompt = torch.randint(3, vocabulary, (lengths[len(cases)],)).tolist()
        tokens = answer(model, prompt, **options)
        with model.get_output_embeddings().register_forward_hook(add_noise):
            if all(answer(model, prompt, **options) == tokens for _ in range(2)):
                cases.append({"prompt": prompt, "tokens": tokens})
    return cases
