"""Records what torch.jit answers on this machine, on one thread, from the files that other exporters wrote."""

import torch
from transformers import AutoTokenizer

from models.real._shared import OUTPUT, tokenize
from models.real.minilm import SENTENCES
from models.support import case, write_answers

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    tokens = tokenize(AutoTokenizer.from_pretrained(OUTPUT / "minilm-tokenizer"), SENTENCES)
    inputs = {"minilm.pt": tokens, "resnet18.pt": torch.randn(2, 3, 64, 64)}
    write_answers(OUTPUT / "bit_for_bit", {file: case(torch.jit.load(OUTPUT / file), x) for file, x in inputs.items()})
