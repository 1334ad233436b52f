"""A method for each kind of signature that can be merged, with PyTorch's answer to each request alone."""

from typing import Any, NamedTuple, Optional

import torch
import torch.nn.functional as F
from torch import Tensor

from models.support import case, save, write_answers


class Pair(NamedTuple):
    left: Tensor
    right: Tensor


class Signatures(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)
        self.lstm = torch.nn.LSTM(3, 2, num_layers=2, batch_first=True)
        self.table = torch.nn.Parameter(torch.randn(10, 2))

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.linear(x)
        return result

    @torch.jit.export
    def nested(self, features: dict[str, Tensor], pair: Pair) -> dict[str, tuple[Tensor, Tensor]]:
        return {"sums": (features["a"] + pair.left, features["b"] * pair.right)}

    @torch.jit.export
    def options(self, x: Tensor, bias: Optional[Tensor] = None, scale: float = 1.0) -> Tensor:  # noqa: UP045
        return x * scale if bias is None else x * scale + bias

    @torch.jit.export
    def images(self, images: list[Tensor]) -> list[dict[str, Tensor]]:
        return [{"bright": image[image > 0.5], "mean": image.mean()} for image in images]

    @torch.jit.export
    def pyramid(self, maps: list[Tensor]) -> list[Tensor]:
        return [maps[0] + maps[1].sum(1, keepdim=True), maps[1] * 2]

    @torch.jit.export
    def texts(self, texts: list[str]) -> tuple[Tensor, list[str]]:
        return torch.tensor([len(text) for text in texts]), [text.upper() for text in texts]

    @torch.jit.export
    def ragged(self, features: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        ids, offsets = features["tags__values"], features["tags__offsets"]
        return F.embedding_bag(ids, self.table, offsets, mode="sum", include_last_offset=True), ids * 2

    @torch.jit.export
    def bags(self, ids: Tensor, offsets: Tensor) -> Tensor:
        return F.embedding_bag(ids, self.table, offsets, mode="sum")

    @torch.jit.export
    def transposed(self, x: Tensor) -> Tensor:
        return x.transpose(0, 1)

    @torch.jit.export
    def encode(self, x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        steps, state = self.lstm(x)
        return steps, state

    @torch.jit.export
    def step(self, x: Tensor, hidden: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        steps, state = self.lstm(x, hidden)
        return steps, state

    @torch.jit.export
    def labelled(self, x: Tensor) -> tuple[Tensor, Tensor, list[str]]:
        return x.flatten(), self.table, ["cat", "dog"]

    @torch.jit.export
    def squeezed(self, x: Tensor) -> Tensor:
        return x.sum(1).squeeze()

    @torch.jit.export
    def lookup(self, ids: Tensor, table: Tensor) -> Tensor:
        return table[ids]

    @torch.jit.export
    def tokens(self, text: dict[str, Tensor]) -> dict[str, Tensor]:
        vectors = self.table[text["ids"]] * text["mask"].unsqueeze(2)
        return {"tokens": vectors, "pooled": vectors.sum(1) / text["mask"].sum(1, keepdim=True)}

    @torch.jit.export
    def detect(self, inputs: tuple[dict[str, Tensor]]) -> list[Tensor]:
        """Takes one image, as Detectron2's export does, and pads a list of them to one size, as detectors do."""
        (only,) = inputs
        return self.pad_and_score([only])

    def pad_and_score(self, inputs: list[dict[str, Tensor]]) -> list[Tensor]:
        width = max([each["image"].size(1) for each in inputs])
        return [F.pad(each["image"], [0, width - each["image"].size(1)]).mean(1) for each in inputs]


def requests() -> dict[str, list[tuple[Any, ...]]]:
    rows = [1, 2, 3, 1]
    rand, ints = torch.rand, torch.tensor
    return {
        "forward": [(rand(n, 3),) for n in rows],
        "nested": [({"a": rand(n, 2), "b": rand(n)}, Pair(rand(n, 2), rand(n))) for n in rows],
        "options": [(rand(n, 2), rand(n, 2), 3.0) for n in rows],
        "images": [([rand(2, 3) for _ in range(n)],) for n in rows],
        "pyramid": [([rand(n, 2), rand(n, 3)],) for n in [1, 2, 3, 4]],
        "texts": [(["a", "bb"],), (["ccc"],), (["", "dddd", "e"],)],
        "ragged": [
            ({"tags__values": ints(ids, dtype=torch.int64), "tags__offsets": ints(offsets)},)
            for ids, offsets in [([1], [0, 1]), ([2, 3, 4], [0, 0, 3]), ([], [0, 0]), ([5, 6], [0, 1, 2])]
        ],
        "bags": [(ints([1, 2]), ints([0, 2])), (ints([3, 4, 5]), ints([0, 3])), (ints([6, 7]), ints([0]))],
        "transposed": [(rand(1, 4),) for _ in range(4)],
        "encode": [(rand(1, 2, 3),) for _ in range(2)],
        "step": [(rand(n, 1, 3), (rand(2, n, 2), rand(2, n, 2))) for n in rows],
        "labelled": [(rand(n, 3),) for n in rows],
        "squeezed": [(rand(n, 3),) for n in rows],
        "lookup": [(ints([n, 0]), torch.arange(8.0).view(4, 2)) for n in rows],
        "tokens": [({"ids": torch.randint(10, (1, n)), "mask": torch.ones(1, n)},) for n in [3, 5, 2, 4]],
        "detect": [(({"image": rand(2, 3)},),) for _ in range(3)],
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    model = save(Signatures(), "batching/signatures")
    answers = {name: [case(model, *args, method=name) for args in calls] for name, calls in requests().items()}
    write_answers("batching/signatures", answers)
