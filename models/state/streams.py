"""Models that write to themselves."""

import torch
from torch import Tensor
from torch.jit import export

from models.support import case, save, write_answers


class Stream(torch.nn.Module):
    """Replaces an attribute on each call."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = torch.nn.Linear(2, 2)
        self.h = torch.zeros(1, 2)
        self.steps = 0

    def forward(self, x: Tensor) -> Tensor:
        self.h = torch.tanh(self.cell(self.h) + x)
        self.steps += 1
        return self.h

    @export
    def reset(self) -> None:
        self.h = torch.zeros(1, 2)
        self.steps = 0

    @export
    def peek(self) -> tuple[Tensor, int]:
        return self.h, self.steps


class Accumulator(torch.nn.Module):
    """Writes a buffer in place, and returns that very buffer."""

    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x.sum())
        assert bool((x >= 0).all()), "negative input"
        return self.total

    @export
    def reset(self) -> None:
        self.total.zero_()


class Outer(torch.nn.Module):
    """Has its state in a submodule."""

    def __init__(self) -> None:
        super().__init__()
        self.inner = Accumulator()

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x) * 10


class Journal(torch.nn.Module):
    """Keeps its inputs, and has a setting that only another method writes."""

    entries: list[str]

    def __init__(self) -> None:
        super().__init__()
        self.entries = []
        self.kept = torch.zeros(0)
        self.prefix = ""

    def forward(self, entry: str) -> list[str]:
        self.entries.append(self.prefix + entry)
        return self.entries

    @export
    def set_prefix(self, prefix: str) -> None:
        self.prefix = prefix

    @export
    def keep(self, x: Tensor) -> Tensor:
        previous = self.kept
        self.kept = x
        return previous

    @export
    def bump(self) -> Tensor:
        return self.kept.add_(1)


class Cached(torch.nn.Module):
    """Writes a table once. That is a cache, not state."""

    table: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.table = None

    def forward(self, x: Tensor) -> Tensor:
        table = self.table
        if table is None:
            table = torch.arange(2.0)
            self.table = table
        return x + table


if __name__ == "__main__":
    torch.manual_seed(0)
    stream = save(Stream(), "state/stream")
    write_answers("state/stream", {"steps": [case(stream, torch.randn(1, 2)) for _ in range(8)]})
    save(Accumulator(), "state/accumulator")
    save(Outer(), "state/outer")
    save(Journal(), "state/journal")
    save(Cached(), "state/cached")
