"""Models that give wrong answers, or none, when requests are simply joined."""

import warnings

import torch
from torch import Tensor

from models.support import save


class Traps(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mlp = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 200))

    @torch.jit.export
    def positives(self, x: Tensor) -> Tensor:
        return x[x > 0]

    @torch.jit.export
    def total(self, x: Tensor) -> Tensor:
        return x.sum()

    @torch.jit.export
    def mean(self, x: Tensor) -> Tensor:
        return x.mean(1)

    @torch.jit.export
    def peak(self, x: Tensor) -> Tensor:
        return x.amax(1)

    @torch.jit.export
    def centred(self, x: Tensor) -> Tensor:
        return x - x.mean(0)

    @torch.jit.export
    def picky(self, x: Tensor) -> Tensor:
        x.add_(1)
        assert not bool((x == 14).any()), "unlucky"
        return x

    @torch.jit.export
    def normalised(self, x: Tensor) -> Tensor:
        return x / x.max()

    @torch.jit.export
    def rescaled(self, x: Tensor) -> Tensor:
        return x / 255 if bool(x.max() > 1) else x

    @torch.jit.export
    def large(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x * 2, (x > 5).any()

    @torch.jit.export
    def seven(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x * 2, (x == 7).any()

    @torch.jit.export
    def ranking(self, x: Tensor) -> Tensor:
        ids: Tensor = self.mlp(x).topk(100).indices
        return ids

    @torch.jit.export
    def flagged(self, x: Tensor, centre: bool) -> Tensor:
        return x - x.mean(0) if centre else x * 2

    @torch.jit.export
    def in_order(self, features: dict[str, Tensor]) -> Tensor:
        return torch.cat(list(features.values()), 1)

    @torch.jit.export
    def gathered(self, x: Tensor, index: Tensor) -> Tensor:
        return x[index]

    @torch.jit.export
    def pooled(self, x: Tensor) -> tuple[Tensor, int]:
        return x[:, ::2], x.size(1)


class Baked(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.view(1, 3) * 2


class Counter(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.n = 0

    def forward(self, x: Tensor) -> Tensor:
        self.n += 1
        return x + self.n


class Accumulator(torch.nn.Module):
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 1))

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(1)
        return x + self.total


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    save(Traps(), "batching/traps")
    save(torch.jit.trace(Baked(), torch.rand(1, 3)), "batching/baked")
    save(Counter(), "batching/counter")
    save(Accumulator(), "batching/accumulator")
    float_model = torch.nn.Sequential(torch.nn.Linear(4, 3))
    save(torch.ao.quantization.quantize_dynamic(float_model, {torch.nn.Linear}), "batching/quantised")
