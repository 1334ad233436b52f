"""Modules whose arguments and results are nested, constant or tied to each other."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree

from models.exported._archives import Export


class Span(NamedTuple):
    start: Tensor
    end: Tensor


@dataclass
class Scored:
    score: Tensor
    span: Span
    attentions: Tensor | None = None


pytree._register_namedtuple(Span, serialized_type_name="tests.Span")
torch.export.register_dataclass(Scored, serialized_type_name="tests.Scored")


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users = nn.Embedding(20, 4)
        self.layers = nn.Sequential(nn.Linear(7, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 2))

    def forward(self, features: dict[str, Tensor], *, weight: Tensor) -> dict[str, Tensor]:
        logits = self.layers(torch.cat([self.users(features["user"]), features["dense"]], 1))
        return {"logits": logits * weight, "best": logits.argmax(1)}


class Nested(nn.Module):
    def forward(self, items: list[Tensor], span: Span, mixed: dict[str, Any], by_id: dict[int, Any]) -> Any:
        total = items[0] + items[1] * mixed["gain"] + mixed["pair"][1] + by_id[7] + by_id[-1][0]
        ordered = OrderedDict(z=total, a=total.size(0))
        return Scored(total, Span(span.start + 1, span.end)), ordered, {3: total, 5: None}, [], {}


class Constants(nn.Module):
    def forward(self, x: Tensor, scale: float, mode: str, negate: bool, mask: None, count: int) -> Any:
        y = x * scale + count + len(mode)
        return -y if negate else y, 3, 2.5, True, None, "text", x.size(0) * 2


class Repeats(nn.Module):
    def forward(self, x: Tensor, times: int) -> Any:
        return x.repeat(times, 1) + times, times + 1


class Spread(nn.Module):
    def forward(self, *parts: Tensor, gain: Tensor) -> Tensor:
        return (parts[0] + parts[1][:4]) * gain


class Tied(nn.Module):
    def forward(self, a: Tensor, b: Tensor, doubled: Tensor, longer: Tensor) -> Tensor:
        return a.sum(1) + b + doubled[::2] + longer[1:]


class Halves(nn.Module):
    def forward(self, even: Tensor) -> Tensor:
        return even.reshape(-1, 2).sum(1)


class Guarded(nn.Module):
    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        x, y = inputs["x"], inputs["y"]
        return x * 2 if x.size(0) % 3 == 0 and x.size(0) > y.size(0) else x - 1


class Cached(nn.Module):
    """One step of a decoder, whose cache starts empty."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(4, 12)

    def forward(self, x: Tensor, past: tuple[Tensor, Tensor], mask: Tensor) -> Any:
        query, key, value = self.project(x).chunk(3, -1)
        keys, values = torch.cat([past[0], key], 1), torch.cat([past[1], value], 1)
        return nn.functional.scaled_dot_product_attention(query, keys, values, mask[:, None]), (keys, values)


class Flattens(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(1, 0, 2).reshape(-1, 3) * 2


class Strides(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.as_strided((6,), (1,)) + 1


def exports() -> dict[str, Export]:
    rand, rows, auto = torch.randn, Dim("rows", max=8), Dim.AUTO

    def features(count: int) -> tuple:
        return ({"user": torch.randint(20, (count,)), "dense": rand(count, 3)},)

    def tied(count: int, width: int = 3) -> tuple:
        return rand(count, width), rand(count), rand(2 * count), rand(count + 1)

    def guarded(x: int, y: int) -> tuple:
        return ({"x": rand(x), "y": rand(y)},)

    def step(count: int, past: int) -> tuple:
        return rand(count, 1, 4), (rand(count, past, 4), rand(count, past, 4)), torch.ones(count, past + 1).bool()

    nested = (
        [rand(2, 3), rand(2, 3)],
        Span(rand(2), torch.arange(2)),
        {"gain": 2, "pair": (rand(1), rand(3))},
        {7: rand(3), -1: (rand(3),)},
    )
    constants = (1.5, "fäst", True, None, 2**40)
    return {
        "ranker": Export(
            Ranker(),
            features(2),
            {"features": {"user": {0: rows}, "dense": {0: rows}}, "weight": None},
            [features(count) for count in (0, 1, 8)],
            keywords={"weight": rand(2)},
        ),
        "nested": Export(Nested(), nested),
        "constants": Export(
            Constants(),
            (rand(3), *constants),
            ({0: auto}, *[None] * 5),
            [(rand(1), *constants)],
            [(rand(3), 2.5, *constants[1:])],
        ),
        "repeats": Export(Repeats(), (rand(1, 2), 3), (None, Dim.DYNAMIC), [(rand(1, 2), n) for n in (2, 5)]),
        "spread": Export(
            Spread(),
            (rand(4), rand(6)),
            {"parts": (None, {0: auto}), "gain": None},
            [(rand(4), rand(9))],
            keywords={"gain": rand(1)},
        ),
        "tied": Export(
            Tied(),
            tied(3),
            ({0: rows, 1: Dim("width", min=3, max=5)}, {0: rows}, {0: 2 * rows}, {0: rows + 1}),
            [tied(8, 5), tied(1), tied(0)],
            [tied(9), tied(3, 2), (*tied(3)[:2], rand(8), rand(4)), (rand(3, 3), rand(1), rand(6), rand(4))],
        ),
        "halves": Export(Halves(), (rand(6),), ({0: 2 * rows},), [(rand(16),), (rand(2),)], [(rand(18),), (rand(7),)]),
        "guarded": Export(
            Guarded(),
            guarded(6, 4),
            ({"x": {0: auto}, "y": {0: auto}},),
            [guarded(9, 2)],
            [guarded(7, 4), guarded(6, 8)],
        ),
        "cached": Export(
            Cached(),
            step(2, 3),
            ({0: auto}, ({0: auto, 1: auto}, {0: auto, 1: auto}), {0: auto, 1: auto}),
            [step(1, 0), step(1, 1), step(3, 9)],
        ),
        "expanded": Export(
            Flattens(),
            (rand(1, 1, 3).expand(4, 2, 3),),
            ({0: rows},),
            [(rand(4, 2, 3),), (rand(1, 2, 3),)],
            decomposed=True,
        ),
        "transposed": Export(Strides(), (rand(3, 2).t(),)),
    }
