"""Saving a tiny transformers model with the package's own exporter, and recording what `generate` answers."""

import json
from typing import Any

import torch

from models._export import export_folder, saved
from models.support import MODELS

PAD, END, START = 0, 1, 2


def export(name: str, model: Any, tokenizer: Any = None) -> None:
    with saved(name, model, tokenizer) as folder:
        checks = export_folder(folder, "generate")
    if name == "tagger":
        (MODELS / "generate" / "tagger_checks.json").write_text(json.dumps(checks) + "\n")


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
