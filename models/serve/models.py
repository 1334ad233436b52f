"""Models for the server's tests."""

from typing import NamedTuple

import torch
from torch import Tensor

from models.support import MODELS, case, save, write_answers


class Echo(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class Scorer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Words(torch.nn.Module):
    def forward(self, texts: list[str], suffix: str = "!") -> tuple[list[str], Tensor]:
        return [text + suffix for text in texts], torch.tensor([len(text) for text in texts], dtype=torch.int64)


class Ranker(torch.nn.Module):
    """A recommender as Merlin traces it: a dict of columns, one of them ragged, and a list of scores."""

    def __init__(self) -> None:
        super().__init__()
        self.users = torch.nn.Embedding(10, 4)
        self.history = torch.nn.EmbeddingBag(20, 4, include_last_offset=True)
        self.heads = torch.nn.Linear(9, 2)

    def forward(self, columns: dict[str, Tensor]) -> list[Tensor]:
        history = self.history(columns["history__values"], columns["history__offsets"])
        scores = self.heads(torch.cat([self.users(columns["user"]), history, columns["price"].unsqueeze(1)], 1))
        return [scores[:, 0].sigmoid(), scores[:, 1].sigmoid()]


class Span(NamedTuple):
    low: Tensor
    high: Tensor


class Nested(torch.nn.Module):
    def forward(
        self,
        pair: tuple[Tensor, list[Tensor]],
        extras: dict[str, Tensor],
        scale: float = 1.0,
        bias: Tensor | None = None,
    ) -> tuple[dict[str, Tensor], Span, int, Tensor | None]:
        total = pair[0] * scale
        for item in pair[1]:
            total = total + item
        return {key: value + total for key, value in extras.items()}, Span(total - 1, total + 1), len(pair[1]), bias


class Pair(torch.nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        return {"sum": a + b, "difference": a - b}


class Plain(torch.nn.Module):
    def forward(
        self, count: int, flag: bool, weights: list[float], grid: list[list[int]], table: dict[int, Tensor]
    ) -> tuple[int, bool, list[float], list[list[int]], dict[int, Tensor], Tensor]:
        return count, not flag, weights, grid, table, torch.complex(torch.ones(1), torch.full([1], 2.0))


class Mixed(torch.nn.Module):
    """Text beside tensors in one dict, which tracing cannot do."""

    def forward(self, columns: dict[str, list[str] | Tensor]) -> Tensor:
        country, price = columns["country"], columns["price"]
        assert isinstance(country, list)
        assert isinstance(price, Tensor)
        return price * torch.tensor([len(name) for name in country])


class Bright(torch.nn.Module):
    """Like a detector: a list of images, and a result of its own length for each."""

    def forward(self, images: list[Tensor]) -> list[dict[str, Tensor]]:
        return [{"spots": (image > 0.5).nonzero()} for image in images]


class Busy(torch.nn.Module):
    """Takes as long as it is asked to, and throws when asked for less than nothing."""

    def forward(self, turns: Tensor) -> Tensor:
        assert bool((turns >= 0).all()), "turns must not be negative, says /home/someone/busy.py"
        # Work that stays on one thread, so that a busy machine slows it no more than it must.
        # It depends on the argument, or a planned call would do it only once.
        work = torch.zeros(16384) * turns.sum()
        for _ in range(int(turns.sum())):
            work = work.cumsum(0)
        return turns + (work[0] > 1).long()


class Counter(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.total = torch.zeros(1)

    def forward(self, x: Tensor) -> Tensor:
        self.total = self.total + x + 1
        return self.total


class Tally(torch.nn.Module):
    """Like Busy, but it writes state at its end, so its calls cannot be stopped."""

    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.busy = Busy()

    def forward(self, turns: Tensor) -> Tensor:
        zero = self.busy(turns) * 0
        self.calls += 1
        return zero + self.calls


class Recording(torch.nn.Module):
    """Says whether autograd is on."""

    def forward(self, x: Tensor) -> bool:
        return torch.is_grad_enabled()


class Controlled(torch.nn.Module):
    """A running sum as Triton's sequence batcher drives it, which also gives back the controls that it got."""

    def forward(
        self, x: Tensor, start: Tensor, end: Tensor, ready: Tensor, key: Tensor, total: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        controls = torch.cat([start.long(), end.long(), ready.long(), key], 1)
        return total + x, controls, total + x


class Recurrent(torch.nn.Module):
    """Keeps a hidden state for each row in the module, as streaming models do."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = torch.nn.GRUCell(2, 3)
        self.hidden = torch.zeros(1, 3)

    def forward(self, x: Tensor) -> Tensor:
        self.hidden = self.cell(x, self.hidden.expand(x.size(0), 3))
        return self.hidden


def columns(users: list[int], histories: list[list[int]]) -> dict[str, Tensor]:
    return {
        "user": torch.tensor(users),
        "history__values": torch.tensor([item for history in histories for item in history]),
        "history__offsets": torch.tensor([0] + [len(history) for history in histories]).cumsum(0),
        "price": torch.rand(len(users)),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    for module in Echo, Words, Nested, Pair, Plain, Mixed, Bright, Busy, Counter:
        save(module(), f"serve/{module.__name__.lower()}")

    scorer = save(torch.jit.trace(Scorer().eval(), torch.rand(2, 4)), "serve/scorer")
    write_answers(
        "serve/scorer", {"one row": case(scorer, torch.rand(1, 4)), "two rows": case(scorer, torch.rand(2, 4))}
    )

    example = columns([1, 2], [[3, 4, 5], [6]])
    ranker = save(torch.jit.trace(Ranker().eval(), (example,), strict=False), "serve/ranker")
    requests = [columns([7], [[1, 2]]), columns([0, 9, 3], [[19], [], [4, 4, 8, 2]]), columns([5, 6], [[7, 8, 9], [1]])]
    write_answers("serve/ranker", {f"request {index}": case(ranker, each) for index, each in enumerate(requests)})

    for module in Tally, Recording, Controlled, Recurrent:
        save(module(), f"serve/{module.__name__.lower()}")

    streams = {}
    for index in range(6):
        fresh = torch.jit.load(MODELS / "serve/recurrent.pt")
        streams[f"stream {index}"] = [case(fresh, torch.randn(1, 2)) for _ in range(8)]
    write_answers("serve/recurrent", streams)
