# environment: bench
"""Exports the decoders of the generation suite to ONNX, as a step whose cache goes in and comes out."""

import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim
from transformers import AutoModelForCausalLM, DynamicCache

NAMES = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")


class Step(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.decoder = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def forward(self, ids: Tensor, past: list[Tensor]) -> list[Tensor]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
            cache.update(keys, values, layer)
        logits = self.decoder(input_ids=ids, past_key_values=cache, logits_to_keep=1).logits
        return [logits[:, -1].argmax(-1), *(each for layer in cache.layers for each in (layer.keys, layer.values))]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        step = Step(name).eval()
        _, *past = step(torch.ones(1, 5, dtype=torch.int64), [])
        example = (torch.ones(1, 3, dtype=torch.int64), past)
        axes = ({1: Dim.DYNAMIC}, [{2: Dim.DYNAMIC}] * len(past))
        torch.onnx.export(step, example, folder / f"{Path(name).name}.onnx", dynamic_shapes=axes, verbose=False)
