"""Modules that need each kind of node that an exported graph can hold."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim

from models.exported._archives import Export


class Promotion(nn.Module):
    def forward(self, half: Tensor, small: Tensor, flags: Tensor, scalar: Tensor) -> Any:
        target = torch.zeros_like(half)
        target[0] = 3
        return (
            [half + 1, half * 2.5, 1 - half, 2 / half, half * half.size(0), torch.sub(2.0, half), target],
            [small + 1, small * 0.5, small // 2, torch.div(small, 2, rounding_mode="trunc"), torch.mul(2, small)],
            [flags * 1, flags + 0, flags * True, flags & True, torch.full((2,), True), flags.masked_fill(flags, False)],
            [scalar * 2.0, scalar + 1j, torch.where(flags, 1.0, -math.inf), small[1:], scalar.clamp(max=math.inf)],
        )


class Operators(nn.Module):
    def forward(self, x: Tensor, index: Tensor) -> Any:
        first, second = x.split([1, 3], 1)
        written = x.clone()
        written[:, index] = 0.5
        written.view(-1)[0] += 1
        return (
            [first, second, x[:, index], written, x.sort(dim=1, stable=True)[1], x.var(1, correction=0)],
            [x.to(torch.float64), x.view(torch.int32), x.round(decimals=1), torch.arange(x.size(0)), x.sum([])],
            [torch.tensor([1, 2]) + index, nn.functional.interpolate(x[None], scale_factor=2), x.unbind(1)[2]],
            [torch.einsum("ij,ik->ijk", x, x), torch.linalg.inv(x.t() @ x + torch.eye(4)), torch.fft.rfft(x)],
        )


class Sizes(nn.Module):
    def forward(self, x: Tensor) -> Any:
        n = x.size(0)
        whole = [(3 - n) // 2, (3 - n) % 4, -n, n**2, torch.sym_max(n, 4), torch.sym_min(n, 4), math.trunc(n * 0.7)]
        branch = torch.cond((n > 3) & (n != 5), torch.sin, torch.cos, (x,))
        return whole, x * torch.sym_float(n) ** -0.5, x.new_zeros(n // 2 + 1), x + n / 3, branch, x.numel()


class Filter(nn.Module):
    def forward(self, x: Tensor, count: Tensor) -> Any:
        kept = x[x > 0]
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= 5)
        torch._assert_async((x < 100).all(), "x is too large")
        return kept, kept.size(0), x.nonzero(), torch.ones(n), x * x.max().item()


class Branches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x: Tensor) -> Any:
        def inner(x: Tensor) -> tuple[Tensor, Tensor]:
            return torch.cond(x.size(0) > 3, torch.sin, torch.cos, (x,)), x + 1

        return torch.cond(x.sum() > 0, lambda x: (self.layer(x), x * 2), inner, (x,))


class Loops(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(3, 3)

    def forward(self, x: Tensor, limit: Tensor) -> Any:
        def step(state: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            state = torch.tanh(self.cell(state) + row)
            return state, state * 2

        turns, grown = torch.while_loop(
            lambda turn, _: turn < limit, lambda turn, y: (turn + 1, y * 1.5 + x), (torch.tensor(0), x.clone())
        )
        mapped = map_rows(lambda row, gain: (row * gain, row.sum()), x, limit)
        return turns, grown, mapped, scan(step, torch.zeros(3), x), scan(step, torch.ones(3), x, reverse=True)


class Blocks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.LayerNorm(4)
        nn.init.normal_(self.norm.weight)

    def forward(self, x: Tensor) -> Any:
        with torch.no_grad():
            x = x * 2
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = self.norm(self.first(x))
            products = torch.einsum("ij,ik->ijk", x, low)
            loss = nn.functional.mse_loss(low, x, reduction="none")
            with torch.autocast("cpu", enabled=False):
                full = self.second(low.float())
        return low, products, loss, full


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.total = nn.Buffer(torch.zeros(3))
        self.steps = nn.Buffer(torch.zeros((), dtype=torch.int64), persistent=False)
        self.last = nn.Buffer(torch.ones(2, 3))

    def forward(self, x: Tensor) -> Any:
        before = self.last.clone()
        self.last[0] = x.mul_(2).sum(0)
        self.total.add_(x.sum(0))
        self.steps += 1
        return self.total * self.steps, before, x


class Shared(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(40, 32), nn.Linear(32, 40, bias=False)
        self.head.weight = self.embed.weight
        table = torch.randn(3, 40)
        self.row, self.columns = nn.Buffer(table[1]), nn.Buffer(table.t())
        self.offset = torch.tensor(0.5)
        self.nothing = nn.Buffer(torch.zeros(0, 2))

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.embed(ids)) + self.row + self.columns[:, 2] + self.offset + self.nothing.sum()


class Layers(nn.Module):
    """Something for each pass of the optimiser."""

    def __init__(self) -> None:
        super().__init__()
        norm = nn.BatchNorm2d(8)
        norm(torch.randn(4, 8, 2, 2) * 3)
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 32, 1))
        self.mix = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Dropout(), nn.Linear(32, 32, bias=False))

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.mix(self.image(pixels).flatten(2).transpose(1, 2)).reshape(-1, 4, 2, 16).transpose(1, 2)
        attended = (tokens @ tokens.transpose(-1, -2) * 0.25).softmax(-1) @ tokens
        return attended.mean(2) * 2 + torch.arange(16, device="cpu")


class Centred(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x - x.mean(0)


def exports() -> dict[str, Export]:
    rand, rows = torch.randn, {0: Dim("rows", max=16)}
    flags = torch.tensor([True, False, True])
    numbers = (rand(3).half(), torch.tensor([7, -7, 100], dtype=torch.int8), flags, torch.tensor(1.5))
    index, number = torch.tensor([3, 1]), torch.tensor
    plain = {
        "promotion": Export(Promotion(), numbers),
        "operators": Export(Operators(), (rand(5, 4), index), ({0: Dim.AUTO}, None), [(rand(7, 4), index)]),
        "sizes": Export(Sizes(), (rand(6),), ({0: Dim.AUTO},), [(rand(n),) for n in (2, 5, 11)]),
        "filter": Export(
            Filter(),
            (rand(6), number(2)),
            (rows, None),
            [(-rand(4).abs(), number(0)), (rand(9), number(5))],
            [(rand(3), number(6)), (rand(3) + 200, number(1))],
        ),
        "branches": Export(
            Branches(), (rand(2, 3) + 5,), (rows,), [(rand(2, 3) - 5,), (rand(5, 3) - 5,), (rand(1, 3) + 5,)]
        ),
        "loops": Export(
            Loops(), (rand(4, 3), number(3)), (rows, None), [(rand(2, 3), number(0)), (rand(7, 3), number(5))]
        ),
        "blocks": Export(Blocks(), (rand(3, 4),), (rows,), [(rand(1, 4),)]),
        "counter": Export(Counter(), (rand(2, 3),), (rows,), [(rand(1, 3),), (rand(4, 3),)]),
        "layers": Export(Layers(), (rand(2, 3, 6, 6),), (rows,), [(rand(1, 3, 6, 6),), (rand(5, 3, 6, 6),)]),
    }
    return {
        **plain,
        **{f"{name}_decomposed": replace(each, decomposed=True) for name, each in plain.items()},
        "shared": Export(Shared(), (index,), (rows,), [(number([39]),)]),
        "shared_strict": Export(Shared(), (index,), (rows,), [(number([39]),)], strict=True),
        "centred": Export(Centred(), (rand(2, 3),), (rows,)),
    }
