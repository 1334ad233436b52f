"""Models that do on a GPU what is easy to get wrong there, with PyTorch's answers on the CPU."""

import torch
from torch import Tensor, nn

from models.support import case, save, write_answers


def doubled(x: Tensor) -> Tensor:
    return x + x


@torch.jit.script
class Forker:
    def __init__(self, x: Tensor) -> None:
        self.x = x

    def twice(self) -> Tensor:
        return torch.jit.wait(torch.jit.fork(doubled, self.x))


class Copies(nn.Module):
    """The first methods only copy, so they answer rightly even where kernels compute nothing."""

    def forward(self, parts: dict[str, Tensor], first: bool) -> tuple[Tensor, int]:
        return parts["a" if first else "b"].clone(), parts["a"].size(0)

    @torch.jit.export
    def hasty(self, x: Tensor) -> Tensor:
        return x.to(torch.device("cpu"), non_blocking=True)

    @torch.jit.export
    def hasty_views(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.hasty(rows).t(), self.hasty(rows)[0]

    @torch.jit.export
    def hasty_object(self, x: Tensor) -> Forker:
        return Forker(self.hasty(x))

    @torch.jit.export
    def forker(self, x: Tensor) -> Forker:
        return Forker(x)

    @torch.jit.export
    def by_element(self, x: Tensor) -> Tensor:
        return x * int(x.sum())

    @torch.jit.export
    def by_mask(self, x: Tensor, mask: Tensor) -> Tensor:
        return x[mask]

    @torch.jit.export
    def uploading(self, x: Tensor) -> Tensor:
        return x + torch.tensor([1.0, 2.0], device=x.device)

    @torch.jit.export
    def noisy(self, x: Tensor) -> Tensor:
        return x + torch.randn_like(x)


class Lookups(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.small, self.large = nn.Embedding(4, 2), nn.Embedding(100, 2)

    def forward(self, ids: Tensor) -> Tensor:
        """The host cannot know these ids."""
        return self.small(ids.abs())

    @torch.jit.export
    def columns(self, features: dict[str, Tensor]) -> Tensor:
        ids = features["ids"]
        return self.small(ids[:, 0].long()) + self.large(ids[:, 1].contiguous())

    @torch.jit.export
    def clamped(self, ids: Tensor) -> Tensor:
        return self.small(ids.clamp_(0, 3))

    @torch.jit.export
    def holding_pinned(self, ids: Tensor) -> list[Tensor]:
        early = [ids.to(torch.device("cpu"), non_blocking=True) for _ in range(3)]
        found = self.forward(ids)
        early.pop()
        early.append(found.to(torch.device("cpu"), non_blocking=True) + 1)
        return early


class Halves(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        half = x.size(1) // 2
        half += 1
        return x[:, :half].reshape(x.size(0) * half) / (x.size(1) * 2)


class Image(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))
        for norm in (self.first[1], self.second[1]):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)).view(x.size(0), -1)

    @torch.jit.export
    def strides(self, x: Tensor) -> list[int]:
        return self.first(x).stride()


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.LSTM(3, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    x, ids = torch.rand(2, 6), torch.tensor([[3, 99], [0, 50]])
    lookups = save(Lookups(), "gpu/lookups")
    answers = {
        "halves": case(save(torch.jit.trace(Halves(), torch.rand(3, 4)), "gpu/halves"), x),
        "image": case(save(Image(), "gpu/image"), torch.rand(2, 3, 5, 5)),
        "columns": case(lookups, {"ids": ids}, method="columns"),
        "clamped": case(lookups, torch.tensor([-5, 99]), method="clamped"),
        "recurrent": case(save(Recurrent(), "gpu/recurrent"), torch.rand(4, 1, 3)),
    }
    write_answers("gpu/trap_answers", answers)
    save(Copies(), "gpu/copies")
    save(torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3)), dtype=torch.half), "gpu/quantised_half")
