"""A decoder that is written by hand to the step signature, and some that break it."""

import torch
from torch import Tensor
from torch.export import Dim

from models.exported._archives import save_archive
from models.support import MODELS, write_answers

VOCABULARY, WIDTH, POSITIONS = 40, 8, 24
# Reading this token makes a row's cache, and so its logits, NaN.
POISON = 39


class Decoder(torch.nn.Module):
    """Its cache has the tokens on axis 1. A position beyond its table throws."""

    def __init__(self, writes: bool = True, gives_every_token: bool = False) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.writes, self.gives_every_token = writes, gives_every_token
        self.words = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.places = torch.nn.Embedding(POSITIONS, WIDTH)
        self.head = torch.nn.Linear(WIDTH, VOCABULARY)
        self.words.weight.data[POISON] = torch.nan
        self.head.bias.data[POISON] = -100

    def forward(self, tokens: Tensor, positions: Tensor, mask: Tensor, cache: list[Tensor]) -> Tensor:
        states = self.words(tokens) + self.places(positions)
        columns = torch.arange(mask.shape[1] - tokens.shape[1], mask.shape[1])
        past = cache[0].index_copy_(1, columns, states) if self.writes else cache[0].index_copy(1, columns, states)
        visible = mask.bool()[:, None] & (torch.arange(mask.shape[1]) <= columns[:, None])
        weights = (states @ past.mT / 9).masked_fill(~visible, -torch.inf).softmax(-1)
        logits = self.head(states + 3 * weights @ past)
        return logits if self.gives_every_token else logits[:, -1]


def save(name: str, decoder: Decoder) -> None:
    ids = [torch.ones(2, length, dtype=torch.int64) for length in (3, 3, 5)]
    axes = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    program = torch.export.export(
        decoder, (*ids, [torch.zeros(2, 5, WIDTH)]), dynamic_shapes=(axes, axes, axes, [axes])
    )
    save_archive({"model": program}, MODELS / "generate" / f"{name}.pt2")
    if name == "own":
        save_archive({"model": program.run_decompositions()}, MODELS / "generate" / "own_decomposed.pt2")


def greedy(decoder: Decoder, prompt: list[int]) -> list[int]:
    """With no cache to carry: each token reads the whole text again."""
    ids = list(prompt)
    while len(ids) <= POSITIONS:
        row = torch.tensor([ids])
        logits = decoder(row, torch.arange(len(ids))[None], torch.ones_like(row), [torch.zeros(1, len(ids), WIDTH)])
        ids.append(int(logits.argmax()))
    return ids[len(prompt) :]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    save("own", Decoder())
    save("own_unwritten", Decoder(writes=False))
    save("own_every_token", Decoder(gives_every_token=True))
    prompts = [[3], [5, 6, 7], list(range(10, 28))]
    write_answers("generate/own", {"own": [{"prompt": each, "tokens": greedy(Decoder(), each)} for each in prompts]})
