"""Modules with state of every kind that a sequence can have, and a stream of calls of each."""

from typing import Any

import torch
from torch import Tensor, nn

from models.support import case, save, write_answers


class Voice(nn.Module):
    """Keeps its state as a voice detector does: empty at first, with the batch on axis 1, and reset by a new size."""

    def __init__(self) -> None:
        super().__init__()
        self.cell, self.head = nn.LSTMCell(6, 2), nn.Linear(2, 1)
        self.state, self.context = torch.zeros(0), torch.zeros(0)
        self.last_rate, self.last_rows = 0, 0

    @torch.jit.export
    def reset(self) -> None:
        self.state, self.context = torch.zeros(0), torch.zeros(0)
        self.last_rate, self.last_rows = 0, 0

    def forward(self, x: Tensor, rate: int = 16) -> Tensor:
        if self.last_rate != rate or self.last_rows != x.size(0):
            self.reset()
        if len(self.context) == 0:
            self.context = x.new_zeros([x.size(0), 2])
        x = torch.cat([self.context, x], 1)
        h, c = self.cell(x) if len(self.state) == 0 else self.cell(x, (self.state[0], self.state[1]))
        self.state, self.context = torch.stack([h, c]), x[:, -2:]
        self.last_rate, self.last_rows = rate, x.size(0)
        return self.head(h).sigmoid()


class Clock(nn.Module):
    """A history that grows, a count of steps in a number and in a tensor, and a setting that equals the rows."""

    history: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.past, self.history = torch.zeros(1, 0, 4), []
        self.steps, self.gain = 0, 1
        self.register_buffer("ticks", torch.tensor(0))

    @torch.jit.export
    def amplify(self, gain: int) -> None:
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        self.past = torch.cat([self.past, x[:, None]], 1)
        self.history = [x] + self.history[:1]  # noqa: RUF005 - TorchScript cannot unpack
        self.steps += 1
        self.ticks.add_(1)
        return (self.past.mean(1) + self.history[-1]) * self.gain + self.steps - 0.5 * self.ticks


class Fussy(nn.Module):
    """Writes in place, and some of it before it may throw."""

    def __init__(self) -> None:
        super().__init__()
        self.total, self.tries = torch.zeros(1, 4), 0

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self.tries += 1
        assert bool((x < 50).all()), "too large"
        self.total.add_(x)
        return self.total, x + self.tries


class Window(nn.Module):
    """Two attributes share memory, and one has no definite type."""

    def __init__(self) -> None:
        super().__init__()
        self.whole, self.head = torch.zeros(1, 4), torch.zeros(1, 2)
        self.last = torch.jit.Attribute(0, int | float)

    def forward(self, x: Tensor) -> tuple[Tensor, bool]:
        self.whole.add_(x)
        seen, was_float = self.head * 1, isinstance(self.last, float)
        self.head, self.last = self.whole[:, :2], 2.0
        return seen, was_float


class Gossip(nn.Module):
    """Rows meet, but only through the state, which starts as zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.memory = torch.zeros(1, 4)

    def forward(self, x: Tensor) -> Tensor:
        answer = x + self.memory.cummax(0)[0]
        self.memory = self.memory + x
        return answer


class Peak(nn.Module):
    """Its state is reduced over the rows, and ordinary traffic never changes it."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = torch.full([4], 20.0)

    def forward(self, x: Tensor) -> Tensor:
        answer = x / self.peak
        self.peak = torch.maximum(self.peak, x.amax(0))
        return answer


class Outliers(nn.Module):
    """Counts, through a size, what not even a scaled copy of ordinary traffic has."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def forward(self, x: Tensor) -> Tensor:
        answer = x + self.count
        self.count += len(x[x == 60])
        return answer


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True)

    def forward(self, x: Tensor, hidden: tuple[Tensor, Tensor], gain: float = 1.0) -> Any:
        y, hidden = self.lstm(x[:, None], hidden)
        return y[:, 0] * gain, hidden


class Decoder(nn.Module):
    """Carries a cache that grows inside a dict, a number, and a constant. It writes to one of its arguments."""

    def forward(self, inputs: dict[str, Tensor], memory: Tensor, position: int) -> Any:
        keys = torch.cat([inputs["keys"], inputs["x"][:, None]], 1)
        memory = memory.mul_(2)
        weights = (keys @ inputs["x"][:, :, None]).softmax(1)
        return {"y": (weights * keys).sum(1) + memory + position, "keys": keys}, position + 1


class Dice(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        forked = torch.jit.wait(torch.jit.fork(torch.rand_like, x))
        noise = [torch.randn(3), forked, torch.randperm(5), torch.randint(9, [4]), x.softmax(1).multinomial(2)]
        return noise + [nn.functional.dropout(x, 0.5, training=True), torch.normal(x, 1.0)]  # noqa: RUF005

    @torch.jit.export
    def cast(self, x: Tensor, dtype: torch.dtype | None, count: int) -> Tensor:
        return x.to(dtype if dtype is not None else torch.float32) + count


def stream(module: nn.Module, name: str) -> list[dict[str, Any]]:
    model = save(module, f"sequences/{name}")
    return [case(model, torch.randn(1, 4)) for _ in range(5)]


if __name__ == "__main__":
    torch.manual_seed(0)
    hidden = [Voice(), Clock(), Fussy(), Window(), Gossip(), Peak(), Outliers()]
    answers: dict[str, Any] = {
        type(each).__name__.lower(): stream(each, type(each).__name__.lower()) for each in hidden
    }

    recurrent, state = save(Recurrent(), "sequences/recurrent"), (torch.zeros(1, 1, 3), torch.zeros(1, 1, 3))
    answers["recurrent"] = []
    for x in torch.randn(5, 1, 4):
        y, state = recurrent(x, state)
        answers["recurrent"].append({"args": [x], "result": [y, None]})
    save(Decoder(), "sequences/decoder")

    dice, x = save(Dice(), "sequences/dice"), torch.randn(2, 4)
    answers["dice"] = []
    for seed in (0, 7, -1, 2**63 + 5):
        torch.manual_seed(seed)
        answers["dice"].append({"seed": seed, **case(dice, x)})
    write_answers("sequences/streams", answers)
