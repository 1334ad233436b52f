"""State that is easy to take for a cache, or to miss."""

import torch
from torch import Tensor, nn
from torch.jit import export

from models.support import case, save, write_answers


class Total(nn.Module):
    """A trace holds a plain attribute as a constant of its code, and still adds to it."""

    def __init__(self) -> None:
        super().__init__()
        self.total = torch.zeros(1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.total.add_(x.sum())


class FirstCall(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fresh = True

    def forward(self, x: Tensor) -> Tensor:
        y = x * 0 if self.fresh else x
        self.fresh = False
        return y


class LastWidth(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.width = 0

    def forward(self, x: Tensor) -> Tensor:
        y = x + self.width
        self.width = x.size(1)
        return y


class Gradient(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        (x * self.weight).sum().backward()
        return x * 0 + self.weight.grad


class Modes(nn.Module):
    """`forward` only reads what the other methods set. In one mode, its rows meet."""

    def __init__(self) -> None:
        super().__init__()
        self.factor = 1.0
        self.centred = False

    def forward(self, x: Tensor) -> Tensor:
        assert bool((x >= 0).all()), "negative input"
        return (x - x.mean() if self.centred else x) * self.factor

    @export
    def double(self, x: Tensor) -> Tensor:
        return x * 2

    @export
    def set_factor(self, factor: float) -> None:
        self.factor = factor

    @export
    def centre(self) -> None:
        self.centred = True


if __name__ == "__main__":
    rows = [torch.full((1, width), float(n)) for n, width in enumerate([2, 2, 3, 2, 3, 3], 1)]
    modules = {
        "traced_total": torch.jit.trace(Total(), torch.zeros(1, 1), check_trace=False),
        "first_call": FirstCall(),
        "last_width": LastWidth(),
        "gradient": Gradient(),
    }
    for name, module in modules.items():
        model = save(module, f"answers/{name}")
        write_answers(f"answers/{name}", {"forward": [case(model, row) for row in rows]})
    save(Modes(), "answers/modes")
