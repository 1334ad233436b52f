"""Compiles small packages that between them use every kind of argument, result and size constraint."""

from typing import Any, NamedTuple

import torch
from torch.export import Dim
from torch.utils import _pytree

from models.real._shared import OUTPUT


class Span(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Ranked(NamedTuple):
    scores: torch.Tensor
    best: torch.Tensor


for each in (Span, Ranked):
    _pytree._register_namedtuple(each, serialized_type_name=f"packages.{each.__name__}")


class Nested(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(10, 3)

    def forward(
        self, features: dict[str, torch.Tensor], span: Span, extra: list[torch.Tensor], *, scale: torch.Tensor
    ) -> dict[str, Any]:
        scores = (self.table(features["ids"]).sum(1) + features["dense"]) * scale + extra[0]
        scores = torch.minimum(torch.maximum(scores, span.low), span.high)
        return {"ranked": Ranked(scores, scores.argmax(1)), "parts": [scores * 2, (features["dense"] + 1,)]}


class Fixed(torch.nn.Module):
    """Its constants are compiled in."""

    def forward(self, x: torch.Tensor, times: int, mask: None, mode: str, *, shift: float, flip: bool) -> Any:
        y = x * times + shift if mode == "scale" else x
        return (-y if flip else y), None, times


class Sized(torch.nn.Module):
    """Its sizes depend on one another, and one input's example is not row-major."""

    def forward(self, x: torch.Tensor, pairs: torch.Tensor, longer: torch.Tensor, turned: torch.Tensor, unused: torch.Tensor) -> Any:
        return x + pairs.reshape(-1, 2).sum(1) + longer[1:] + turned.sum(1), x.shape[0]


class Counter(torch.nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total.add_(x.sum(0))
        return self.total


def compile_package(name: str, module: torch.nn.Module, args: Any, kwargs: Any = None, shapes: Any = None) -> None:
    program = torch.export.export(module.eval(), args, kwargs, dynamic_shapes=shapes)
    torch._inductor.aoti_compile_and_package(program, package_path=str(OUTPUT / f"{name}.pt2"))


def nested_call(rows: int, length: int) -> tuple[Any, Any]:
    features = {"ids": torch.randint(10, (rows, length)), "dense": torch.randn(rows, 3)}
    span = Span(-torch.rand(rows, 1) * 5, torch.rand(rows, 1) * 5)
    return (features, span, [torch.randn(rows, 3)]), {"scale": torch.rand(rows, 1)}


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    rows = {0: Dim("rows", max=16)}
    nested = Nested()
    features = {"ids": {**rows, 1: Dim("length", min=3, max=8)}, "dense": rows}
    shapes = {"features": features, "span": Span(rows, rows), "extra": [rows], "scale": rows}  # type: ignore[arg-type]
    compile_package("nested", nested, *nested_call(4, 5), shapes)
    compile_package("fixed", Fixed(), (torch.rand(2, 3), 3, None, "scale"), {"shift": 0.5, "flip": True})
    n = Dim("n", max=50)
    sizes = ({0: n}, {0: 2 * n}, {0: n + 1}, {0: n}, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC})
    compile_package("sized", Sized(), (torch.rand(4), torch.rand(8), torch.rand(5), torch.rand(3, 4).t(), torch.rand(6, 7)), None, sizes)
    compile_package("counter", Counter(), (torch.rand(3, 2),), None, (rows,))
