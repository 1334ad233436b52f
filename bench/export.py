"""Writes each benchmark network, with the same weights, as TorchScript, ONNX and a compiled .pt2 package."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim

from bench.networks import build
from models.real._shared import tokenize
from models.real.minilm import SENTENCES, pretrained

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    networks = build()
    for name, network in networks.items():
        torch.jit.script(network).save(folder / f"{name}.pt")
    networks["minilm"], tokenizer = pretrained()
    tokens = tokenize(tokenizer, SENTENCES)
    torch.jit.trace(networks["minilm"], (tokens,)).save(folder / "minilm.pt")

    rows = {0: Dim("rows", max=1024)}
    examples: dict[str, tuple[Any, Any]] = {
        "add_one": (torch.zeros(4), None),
        "mlp": (torch.zeros(2, 256), rows),
        "resnet18": (torch.zeros(2, 3, 224, 224), rows),
        "minilm": (tokens, dict.fromkeys(tokens, {**rows, 1: Dim("length", max=512)})),
    }
    for name, (example, axes) in examples.items():
        program = torch.export.export(networks[name], (example,), dynamic_shapes=(axes,))
        names = list(example) if isinstance(example, dict) else ["x"]
        torch.onnx.export(program, f=folder / f"{name}.onnx", input_names=names, external_data=False, verbose=False)
        if name != "add_one":
            torch._inductor.aoti_compile_and_package(program, package_path=str(folder / f"{name}.pt2"))
