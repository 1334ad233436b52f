"""Names that would break generated code, and later versions of a model for which types were generated."""

import enum
from typing import NamedTuple

import torch
from torch import Tensor

from models.support import save

KEYS = ['say "hi" */ `${x}`\\', "__proto__", "line\u2028end"]


class Record(NamedTuple):
    default: int
    constructor: str


class Promise(enum.Enum):
    kept = 1


class Reserved(torch.nn.Module):
    def forward(self, new: Record, this: Promise, function: str = "*/ x") -> tuple[Record, Promise, str]:
        return new, this, function


class Total(torch.nn.Module):
    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"total": torch.stack([value.sum() for value in features.values()]).sum()}


def traced_with(keys: list[str]) -> torch.jit.ScriptModule:
    return torch.jit.trace(Total(), ({key: torch.ones(1) for key in keys},), strict=False)


if __name__ == "__main__":
    save(Reserved(), "cli/reserved_words")
    save(traced_with(KEYS), "cli/odd_keys")
    save(traced_with(KEYS[::-1]), "cli/odd_keys_reordered")
    save(traced_with([*KEYS, "added"]), "cli/odd_keys_and_one")
