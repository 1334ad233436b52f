"""Compiles small packages that between them use every kind of argument, result and size constraint."""
# environment: torch

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch._inductor.package import package_aoti
from torch.export import Dim
from torch.utils import _pytree

from models.real._shared import OUTPUT
from models.support import case, write_answers


class Span(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Ranked(NamedTuple):
    scores: torch.Tensor
    best: torch.Tensor


@dataclass
class Summary:
    total: torch.Tensor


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

    def forward(
        self, x: torch.Tensor, pairs: torch.Tensor, longer: torch.Tensor, turned: torch.Tensor, unused: torch.Tensor
    ) -> Any:
        return x + pairs.reshape(-1, 2).sum(1) + longer[1:] + turned.sum(1), x.shape[0]


class Counter(torch.nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total.add_(x.sum(0))
        return self.total


class Columns(torch.nn.Module):
    """Looks each column up in a table of its own, on several threads. Its unused buffer hides where `ids` comes."""

    def __init__(self) -> None:
        super().__init__()
        self.small = torch.nn.Embedding(5, 64)
        self.large = torch.nn.Parameter(torch.randn(100, 64))
        self.norm = torch.nn.BatchNorm1d(64)

    def forward(self, ids: torch.Tensor, mask: None) -> Summary:
        return Summary(total=self.norm(self.small(ids[:, 0]) + self.large[ids[:, 1]]).sum(1))


class Suppress(torch.nn.Module):
    def forward(self, boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        kept: torch.Tensor = torch.ops.torchvision.nms(boxes, scores, 0.3)
        return kept


class Cached(torch.nn.Module):
    def forward(self, x: torch.Tensor, past: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
        keys = torch.cat([past, x], 1)
        return (keys * mask[..., None]).sum(1), keys, x[:, -1] + 1


class Sum(torch.nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x * 2 + y + y[0]


def cached_call(rows: int, length: int, past: int) -> tuple[torch.Tensor, ...]:
    return torch.rand(rows, length, 4), torch.rand(rows, past, 4), torch.rand(rows, past + length)


def compile_model(module: torch.nn.Module, args: Any, kwargs: Any = None, shapes: Any = None) -> Any:
    program = torch.export.export(module.eval(), args, kwargs, dynamic_shapes=shapes)
    options = {"aot_inductor.package": True, "cpp.min_chunk_size": 1}
    return torch._inductor.aot_compile(program.module(check_guards=False), args, kwargs, options=options)


def declare_nms() -> Any:
    """Compiling needs only its schema and the shape of its result."""
    library = torch.library.Library("torchvision", "DEF")
    library.define("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

    @torch.library.register_fake("torchvision::nms")
    def _(boxes: torch.Tensor, *_rest: Any) -> torch.Tensor:
        return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)

    return library


def nested_call(rows: int, length: int) -> tuple[Any, Any]:
    features = {"ids": torch.randint(10, (rows, length)), "dense": torch.randn(rows, 3)}
    span = Span(-torch.rand(rows, 1) * 5, torch.rand(rows, 1) * 5)
    return (features, span, [torch.randn(rows, 3)]), {"scale": torch.rand(rows, 1)}


def nested_case(module: Nested, rows: int, length: int) -> dict[str, Any]:
    (features, span, extra), keywords = nested_call(rows, length)
    result = module(features, span, extra, **keywords)
    return {
        "args": [features, tuple(span), extra, keywords["scale"]],
        "result": {**result, "ranked": [*result["ranked"]]},
    }


def sized_call(rows: int) -> tuple[torch.Tensor, ...]:
    return torch.rand(rows), torch.rand(2 * rows), torch.rand(rows + 1), torch.rand(3, rows).t(), torch.rand(6, 7)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.export.register_dataclass(Summary, serialized_type_name="packages.Summary")
    nms_library = declare_nms()
    nested, columns = Nested(), Columns().eval()
    rows, n, any_size = {0: Dim("rows", max=16)}, Dim("n", max=50), Dim.DYNAMIC
    features = {"ids": {**rows, 1: Dim("length", min=3, max=8)}, "dense": rows}
    shapes = {"features": features, "span": Span(rows, rows), "extra": [rows], "scale": rows}  # type: ignore[arg-type]
    sizes = ({0: n}, {0: 2 * n}, {0: n + 1}, {0: n}, {0: any_size, 1: any_size})
    ids = torch.tensor([[4, 99], [0, -100], [2, 50]])
    x = torch.rand(2, 3)
    constants = {"shift": 0.5, "flip": True}
    methods = {
        "model": compile_model(nested, *nested_call(4, 5), shapes),
        "fixed": compile_model(Fixed(), (x, 3, None, "scale"), constants),
        "sized": compile_model(Sized(), sized_call(4), None, sizes),
        "columns": compile_model(columns, (ids, None), None, (rows, None)),
        "nms": compile_model(Suppress(), (torch.rand(60, 4), torch.rand(60))),
    }
    package_aoti(str(OUTPUT / "packages.pt2"), methods)
    axes, expanded = {0: Dim.AUTO, 1: Dim.AUTO}, (torch.rand(1, 4).expand(3, 4), torch.rand(3, 4))
    small = {
        "cached": compile_model(Cached(), cached_call(2, 3, 5), None, (axes,) * 3),
        "expanded": compile_model(Sum(), expanded, None, (rows, rows)),
    }
    package_aoti(str(OUTPUT / "small_sizes.pt2"), small)
    package_aoti(str(OUTPUT / "counter.pt2"), compile_model(Counter(), (torch.rand(3, 2),), None, (rows,)))
    answers = {
        "nested": [nested_case(nested, rows, 4) for rows in (1, 2, 3, 16)],
        "fixed": {"args": [x], "result": Fixed()(x, 3, None, "scale", **constants)[0]},
        "sized": [case(Sized(), *sized_call(rows), method="__call__") for rows in (2, 9)],
        "columns": {"args": [ids], "result": vars(columns(ids, None))},
        "cached": [case(Cached(), *cached_call(*each)) for each in [(1, 1, 0), (2, 3, 0), (1, 1, 1), (0, 2, 2)]],
        "expanded": [case(Sum(), *expanded), case(Sum(), torch.rand(1, 4), torch.rand(1, 4))],
        "table": nested.table.weight,
    }
    write_answers(OUTPUT / "packages", answers)
