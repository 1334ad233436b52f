"""One method for each kind of scalar. The module has no `forward`."""

import enum
import math

import torch
from torch.jit import export

from models.support import case, save, write_answers


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Mode(enum.Enum):
    FAST = "f"
    EXACT = "e"


class Scalars(torch.nn.Module):
    @export
    def add_int(self, n: int, step: int = 0) -> int:
        return n + step

    @export
    def halve(self, x: float) -> tuple[float, str]:
        return x / 2, str(x)

    @export
    def negate(self, flag: bool) -> bool:
        return not flag

    @export
    def text(self, s: str) -> tuple[str, int]:
        return s, len(s)

    @export
    def first_byte(self, s: str) -> str:
        return s[0]

    @export
    def nothing(self, x: None) -> None:
        return x

    @export
    def other_colour(self, colour: Colour) -> Colour:
        return Colour.GREEN if colour == Colour.RED else Colour.RED

    @export
    def mode_values(self, modes: list[Mode]) -> tuple[list[str], list[Mode]]:
        return [mode.value for mode in modes], modes

    @export
    def device_parts(self, device: torch.device) -> tuple[torch.device, str, int | None]:
        return device, device.type, device.index

    @export
    def square(self, z: complex) -> complex:
        return z * z

    @export
    def defaults(self, x: torch.Tensor, m: torch.Tensor | None = None, k: int = 3) -> torch.Tensor:
        return x * k if m is None else x * k + m

    @export
    def limit(self, n: int | None = 5, label: str = "top", scale: float = 0.5) -> tuple[int | None, str, float]:
        return n, label, scale


# Python has no annotation for Scalar; TorchScript's own parser calls it `number`.
SCALAR_METHODS = [
    "def fill(self, value: number) -> Tensor:\n  return torch.full([1], value)",
    "def item(self, x: Tensor) -> number:\n  return x.item()",
]

if __name__ == "__main__":
    scripted = torch.jit.script(Scalars())
    for source in SCALAR_METHODS:
        scripted.define(source + "\n")
    model = save(scripted, "values/scalars")
    x = torch.tensor([1.0, 2.0])
    write_answers(
        "values/scalars",
        {
            "int": case(model, -7, 2, method="add_int"),
            "the largest safe int": case(model, 2**53 - 2, 1, method="add_int"),
            "an int that leaves the safe range": case(model, 2**53 - 1, 2, method="add_int"),
            "an int that enters the safe range": case(model, -(2**53) - 1, 2, method="add_int"),
            "2^53 + 1": case(model, 2**53 + 1, method="add_int"),
            "the largest int": case(model, 2**63 - 1, method="add_int"),
            "the smallest int": case(model, -(2**63), method="add_int"),
            "a float keeps all 64 bits": case(model, 0.1 + 0.2, method="halve"),
            "a whole number as float": case(model, 2.0, method="halve"),
            "negative zero": case(model, -0.0, method="halve"),
            "infinity": case(model, -math.inf, method="halve"),
            "NaN": case(model, math.nan, method="halve"),
            "bool": case(model, True, method="negate"),
            "a whole Scalar": case(model, 3, method="fill"),
            "a fractional Scalar": case(model, 2.5, method="fill"),
            "a returned int Scalar": case(model, torch.tensor(2**60 + 1), method="item"),
            "a returned float Scalar": case(model, torch.tensor(1.5), method="item"),
            "the empty string": case(model, "", method="text"),
            "NUL and characters beyond ASCII": case(model, "a\0é😀", method="text"),
            "a leading byte order mark": case(model, "\ufeffa", method="text"),
            "the replacement character": case(model, "\ufffd", method="text"),
            "None": case(model, None, method="nothing"),
            "an enum": case(model, Colour.RED, method="other_colour"),
            "enums with string values": case(model, [Mode.EXACT, Mode.FAST], method="mode_values"),
            "a Device": case(model, torch.device("cpu"), method="device_parts"),
            "a Device with an index": case(model, torch.device("cuda:1"), method="device_parts"),
            "complex": case(model, 1 + 2j, method="square"),
            "both defaults": case(model, x, method="defaults"),
            "one default": case(model, x, x, method="defaults"),
            "None before a later argument": case(model, x, None, 10, method="defaults"),
            "all defaults": case(model, method="limit"),
            "None in place of a default": case(model, None, method="limit"),
        },
    )
