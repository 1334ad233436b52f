"""Class instances and futures."""

import torch
from torch import Tensor
from torch.jit import export

from models.support import case, save, write_answers


class Tally:
    def __init__(self, name: str, total: Tensor) -> None:
        self.name = name
        self.total = total
        self.count = 0

    def add(self, x: Tensor, times: int = 1) -> int:
        self.total = self.total + x * times
        self.count += times
        return self.count

    def get_fields(self) -> dict[str, Tensor]:
        return {self.name: self.total}


class Label:
    def __init__(self, text: str) -> None:
        self.text = text


def checked_double(x: Tensor) -> Tensor:
    assert bool((x >= 0).all()), "negative input"
    return x * 2


class Objects(torch.nn.Module):
    def forward(self, name: str, x: Tensor) -> Tally:
        return Tally(name, x)

    @export
    def total(self, tally: Tally) -> Tensor:
        return tally.total

    @export
    def labels(self, texts: list[str]) -> dict[str, list[Label]]:
        return {"labels": [Label(text) for text in texts]}

    @export
    def later(self, x: Tensor) -> torch.jit.Future[Tensor]:
        return torch.jit.fork(checked_double, x)

    @export
    def each_later(self, xs: list[Tensor]) -> list[torch.jit.Future[Tensor]]:
        return [torch.jit.fork(checked_double, x) for x in xs]

    @export
    def waited(self, x: Tensor) -> Tensor:
        return torch.jit.wait(torch.jit.fork(checked_double, x))


if __name__ == "__main__":
    model = save(Objects(), "values/objects")
    write_answers("values/objects", {"a fork the model waits for": case(model, torch.ones(2), method="waited")})
