"""One method for each kind of container."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.jit import export

from models.support import case, save, write_answers


class Box(NamedTuple):
    corners: Tensor
    label: str
    score: float | None


class Containers(torch.nn.Module):
    @export
    def sizes(self, features: dict[str, Tensor]) -> dict[str, list[int]]:
        return {key: list(value.shape) for key, value in features.items()}

    @export
    def swap_pairs(self, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(b, a) for a, b in pairs]

    @export
    def empties(self, a: list[Tensor], b: dict[str, int], c: list[list[float]]) -> Any:
        a.append(torch.ones(1))
        b["added"] = 1
        c.append([0.5])
        return a, b, c

    @export
    def of_tuple(self, p: tuple[int, int]) -> int:
        return p[0] - p[1]

    @export
    def of_list(self, p: list[int]) -> int:
        return p[0] - p[1]

    @export
    def of_two(self, a: int, b: int) -> int:
        return a - b

    @export
    def lists(self, a: list[int], b: list[float], c: list[bool]) -> tuple[list[int], list[float], list[bool]]:
        return a, b, c

    @export
    def grow(self, box: Box) -> Box:
        return Box(box.corners * 2, box.label + "!", box.score)

    @export
    def by_str(self, d: dict[str, int]) -> tuple[dict[str, int], list[str]]:
        return d, list(d.keys())

    @export
    def by_int(self, d: dict[int, str]) -> dict[int, str]:
        return {key + 1: value for key, value in d.items()}

    @export
    def by_float(self, d: dict[float, int]) -> dict[float, int]:
        return d

    @export
    def by_bool(self, d: dict[bool, int]) -> dict[bool, int]:
        return d

    @export
    def fill_gaps(self, items: list[Tensor | None]) -> tuple[list[Tensor | None], int]:
        gaps = 0
        for item in items:
            if item is None:
                gaps += 1
        return items, gaps

    @export
    def mixed(self, batch: dict[str, list[str] | Tensor]) -> dict[str, str | Tensor]:
        out: dict[str, str | Tensor] = {}
        for key, value in batch.items():
            if isinstance(value, Tensor):
                out[key] = value + 1
            else:
                out[key] = "+".join(value)
        return out

    @export
    def union_member(self, x: int | float | str | None) -> str:
        if isinstance(x, int):
            return "int"
        if isinstance(x, float):
            return "float"
        return "str" if isinstance(x, str) else "None"

    @export
    def float_or_str(self, x: float | str) -> bool:
        return isinstance(x, float)

    @export
    def list_or_tuple(self, x: list[int] | tuple[str, int]) -> bool:
        return torch.jit.isinstance(x, list[int])

    @export
    def any_kind(self, x: Any) -> str:
        if isinstance(x, bool):
            return "bool"
        if isinstance(x, int):
            return "int"
        if isinstance(x, float):
            return "float"
        if isinstance(x, str):
            return "str"
        return "Tensor" if isinstance(x, Tensor) else "other"

    @export
    def any_echo(self, x: Any) -> Any:
        return x

    @export
    def any_values(self, x: Tensor) -> dict[int, Any]:
        out: dict[int, Any] = {}
        out[1] = x
        out[2] = "two"
        out[3] = [1.5]
        out[4] = None
        out[5] = (x.device, True)
        return out

    @export
    def deep(self, tree: list[dict[str, tuple[Box | None, dict[int, list[Tensor]]]]]) -> Any:
        return tree


if __name__ == "__main__":
    model = save(Containers(), "values/containers")
    x = torch.tensor([1.0, 2.0])
    box = Box(x, "cat", 0.5)
    unlike = {"a": torch.zeros(2, 3), "b": torch.zeros(4, dtype=torch.int64), "c": torch.tensor(True)}
    tree = [{"a": (box, {1: [x, x + 1], -2: []}), "b": (None, {7: [x]})}, {}]
    write_answers(
        "values/containers",
        {
            "a Dict of unlike tensors": case(model, unlike, method="sizes"),
            "a List of Tuples": case(model, [("a", "b"), ("c", "d")], method="swap_pairs"),
            "empty containers": case(model, [], {}, [[]], method="empties"),
            "an array as Tuple": case(model, (5, 3), method="of_tuple"),
            "an array as List": case(model, [5, 3], method="of_list"),
            "lists of scalars": case(model, [1, 2**60], [1.0, 0.1], [True, False], method="lists"),
            "a NamedTuple": case(model, box, method="grow"),
            "a NamedTuple with None": case(model, Box(x, "", None), method="grow"),
            "odd keys": case(model, {"__proto__": 1, "constructor": 2, "": 3, "é\0😀": 4}, method="by_str"),
            "a key named then": case(model, {"then": x, "toJSON": x}, method="sizes"),
            "int keys": case(model, {3: "c", -1: "a", 2**60: "big"}, method="by_int"),
            "float keys": case(model, {0.5: 1, 2.0: 2}, method="by_float"),
            "bool keys": case(model, {True: 1, False: 0}, method="by_bool"),
            "a List of Optionals": case(model, [x, None, None], method="fill_gaps"),
            "a Union member for each value": case(model, {"w": ["a", "b"], "x": x}, method="mixed"),
            "a whole number in a Union": case(model, 2, method="union_member"),
            "a fraction in a Union": case(model, 2.5, method="union_member"),
            "a string in a Union": case(model, "2", method="union_member"),
            "None in a Union": case(model, None, method="union_member"),
            "a whole number in a Union without int": case(model, 2.0, method="float_or_str"),
            "the List of a Union": case(model, [1, 2], method="list_or_tuple"),
            "the Tuple of a Union": case(model, ("a", 2), method="list_or_tuple"),
            **{f"{type(v).__name__} as Any": case(model, v, method="any_kind") for v in (True, 2, 2.5, "s", x)},
            "a Dict of Any": case(model, x, method="any_values"),
            "deep nesting": case(model, tree, method="deep"),
        },
    )
