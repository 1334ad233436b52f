"""Compiles MiniLM with AOTInductor, for any number of sentences of any length."""

import torch
from torch.export import Dim

from models.real._shared import OUTPUT, tokenize
from models.real.minilm import SENTENCES, pretrained

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model, tokenizer = pretrained()
    tokens = tokenize(tokenizer, SENTENCES)
    axes = {0: Dim("rows", max=1024), 1: Dim("length", max=512)}
    program = torch.export.export(model, (tokens,), dynamic_shapes={"tokens": dict.fromkeys(tokens, axes)})
    torch._inductor.aoti_compile_and_package(program, package_path=str(OUTPUT / "minilm.pt2"))
