"""One small method for each case where a graph pass must fire, and for each where it must not."""

import torch
from torch import Tensor, nn
from torch.jit import export
from torch.nn import functional

from models.support import case, save, write_answers


class Linears(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Wider than one panel, and no multiple of a vector.
        self.layer = nn.Linear(9, 70)
        self.bare = nn.Linear(9, 70, bias=False)
        self.precise = nn.Linear(9, 3, dtype=torch.float64)
        self.columns = nn.Parameter(torch.randn(9, 5))
        self.offsets = nn.Parameter(torch.randn(5))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)

    @export
    def relu(self, x: Tensor) -> Tensor:
        return self.bare(x).relu_()

    @export
    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(self.layer(x))

    @export
    def tanh_gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(self.layer(x), approximate="tanh")

    @export
    def residual(self, x: Tensor, other: Tensor) -> Tensor:
        return (other + functional.dropout(self.layer(x), 0.5, self.training)).relu()

    @export
    def residual_in_place(self, x: Tensor, other: Tensor) -> Tensor:
        return self.layer(x).add_(other)

    @export
    def scaled_residual(self, x: Tensor, other: Tensor) -> Tensor:
        return torch.add(self.layer(x), other, alpha=2)

    @export
    def used_twice(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.layer(x)
        return y.relu(), y

    @export
    def input_changed(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        x.zero_()
        return y.relu()

    @export
    def transposed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return torch.addmm(self.offsets, x, self.columns), x @ self.columns

    @export
    def given_weight(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)

    @export
    def doubles(self, x: Tensor) -> Tensor:
        return self.precise(x)

    @export
    def checks_gradient(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return y.sigmoid() if y.requires_grad else y.relu()

    @export
    def asks_gradient(self, x: Tensor) -> bool:
        return x.requires_grad_().requires_grad

    @export
    def arithmetic(self, x: Tensor) -> Tensor:
        return ((x + 1) * 0.3 - 2) / 7

    @export
    def other_arithmetic(self, x: Tensor, number: float) -> Tensor:
        return torch.add(x * number, 3, alpha=2).div(2, rounding_mode="floor")

    @export
    def noisy(self, x: Tensor, train: bool) -> Tensor:
        return torch.dropout(x, 1.0, train)


class Learner(nn.Module):
    """Its weight is written through another attribute that shares its memory."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(9, 3)
        self.first_row = self.layer.weight.data[0]

    def forward(self, x: Tensor) -> Tensor:
        self.first_row.add_(1)
        return self.layer(x)


class Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)
        self.strided = nn.Conv2d(3, 4, (1, 3), stride=(2, 1))
        self.up = nn.ConvTranspose2d(3, 2, 2)
        self.head = nn.Linear(16, 2)
        for values in (self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var):
            values.data.uniform_(0.5, 2)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.first(x)).relu_()
        y = self.second(y).add_(y).relu_()
        return self.head(functional.adaptive_avg_pool2d(y, (2, 2)).view(x.size(0), 16))

    @export
    def plain(self, x: Tensor) -> Tensor:
        return self.strided(x)

    @export
    def broadcast(self, x: Tensor, other: Tensor) -> Tensor:
        return self.first(x) + other

    @export
    def batch_statistics(self, x: Tensor) -> Tensor:
        return functional.batch_norm(self.first(x), None, None, None, None, True)

    @export
    def written_through_view(self, x: Tensor) -> Tensor:
        y = self.first(x)
        y.view(-1)[:7].zero_()
        return y

    @export
    def strides(self, x: Tensor) -> Tensor:
        return self.first(x).as_strided([5], [2])

    @export
    def transposed(self, x: Tensor) -> Tensor:
        return self.up(x)

    @export
    def given_weight(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.conv2d(x, weight)


class Attention(nn.Module):
    """Makes long sequences out of short inputs, and returns a corner, so that the answers stay small."""

    def spread(self, seed: Tensor, length: int) -> Tensor:
        return (torch.arange(length).view(1, 1, -1, 1) * seed.view(1, 2, 1, -1)).sin()

    def forward(self, seeds: Tensor, first_row: float, length: int) -> Tensor:
        query, key, value = self.spread(seeds[0], length), self.spread(seeds[1], length), self.spread(seeds[2], length)
        mask = torch.full([length, length], -float("inf")).triu(1)
        mask[0] = first_row
        scores = query @ key.transpose(-1, -2) / 2.0 + mask
        return (scores.softmax(-1) @ value).view(-1, 4)[:3]

    @export
    def with_weights(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights = (x @ x.transpose(-1, -2) * 0.5).softmax(-1)
        return weights @ x, weights

    @export
    def other_axis(self, x: Tensor) -> Tensor:
        return (x @ x.transpose(-1, -2) * 0.5).softmax(-2) @ x


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    x, other = torch.randn(2, 9), torch.randn(2, 70)
    odd = x.clone()
    odd[0, 0] = float("nan")
    model = save(Linears().eval(), "passes/linears")
    calls: dict[str, tuple] = {
        **{f"{rows} rows": ("forward", torch.randn(rows, 9)) for rows in (0, 1, 3, 4, 6, 11)},
        "one vector": ("forward", x[0]),
        "three axes": ("forward", torch.randn(2, 1, 9)),
        "relu": ("relu", odd),
        "gelu": ("gelu", torch.cat([odd, x * 4, torch.eye(9)[:2] * 1000])),
        "tanh gelu": ("tanh_gelu", x),
        "residual": ("residual", x, other),
        "broadcast residual": ("residual", x[:1], other),
        "promoting residual": ("residual", x, other.double()),
        "residual in place": ("residual_in_place", x, other.double()),
        "scaled residual": ("scaled_residual", x, other),
        "used twice": ("used_twice", x),
        "input changed": ("input_changed", x),
        "transposed": ("transposed", x),
        "given weight": ("given_weight", x, x),
        "doubles": ("doubles", x.double()),
        "checks gradient": ("checks_gradient", x),
        "asks gradient": ("asks_gradient", x),
        "arithmetic": ("arithmetic", odd),
        "arithmetic on integers": ("arithmetic", torch.arange(3)),
        "arithmetic on doubles": ("arithmetic", x.double()),
        "other arithmetic": ("other_arithmetic", x, 1.5),
        "live dropout": ("noisy", x, True),
    }
    write_answers("passes/linears", {name: case(model, *args, method=to) for name, (to, *args) in calls.items()})
    learner = save(Learner().eval(), "passes/learner")
    write_answers("passes/learner", {"steps": [case(learner, x) for _ in range(3)]})

    image = torch.randn(2, 3, 4, 5)
    spoiled = image.clone()
    spoiled[0, 0, 0, 0] = float("nan")
    model = save(Convolutions().eval(), "passes/convolutions")
    calls = {
        "network": ("forward", image),
        "another size": ("forward", torch.randn(1, 3, 7, 3)),
        "NaN": ("forward", spoiled),
        "strided": ("plain", image),
        "no batch axis": ("plain", image[0]),
        "no images": ("plain", image[:0]),
        "broadcast": ("broadcast", image[:1], torch.randn(4, 1, 1)),
        "batch statistics": ("batch_statistics", image),
        "written through a view": ("written_through_view", image[:1]),
        "strides": ("strides", image),
        "transposed": ("transposed", image[:1]),
        "given weight": ("given_weight", image, image),
    }
    write_answers("passes/convolutions", {name: case(model, *args, method=to) for name, (to, *args) in calls.items()})
    traced = save(torch.jit.trace(Convolutions().eval(), image), "passes/convolutions_traced")
    write_answers("passes/convolutions_traced", {"network": case(traced, image)})

    seeds = torch.randn(3, 8)
    model = save(Attention(), "passes/attention")
    calls = {
        "long": ("forward", seeds, 0.0, 256),
        "short": ("forward", seeds, 0.0, 5),
        "a row masked out": ("forward", seeds, -float("inf"), 256),
        "with weights": ("with_weights", image[:1, :1]),
        "other axis": ("other_axis", image[:1, :1]),
    }
    write_answers("passes/attention", {name: case(model, *args, method=to) for name, (to, *args) in calls.items()})
