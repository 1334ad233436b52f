# environment: cuda
"""Compiles packages for CUDA. It runs on the fake runtime too, where the weights still reach the file."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._inductor.package import package_aoti

from models.real._shared import OUTPUT


class Lookup(nn.Module):
    """Has 32 MiB of weights, and takes its scale on the CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(2**15, 256)

    def forward(self, ids: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        return self.table(ids).sum(1), scale * 2


class Columns(nn.Module):
    """Looks up only a part of its ids, and those from the end where they are negative."""

    def __init__(self) -> None:
        super().__init__()
        self.small = nn.Parameter(torch.rand(5, 4))
        self.large = nn.Parameter(torch.rand(100, 4))

    def forward(self, ids: Tensor) -> Tensor:
        return self.small[ids[:, 0]] + self.large[ids[:, 1]]


class Hashed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(8, 4)

    def forward(self, ids: Tensor) -> Tensor:
        return self.table(ids * 3 + 1)


def compiled(module: nn.Module, *args: Tensor) -> Any:
    rows = [{0: torch.export.Dim("rows", max=64)} if each.is_cuda else None for each in args]
    program = torch.export.export(module.cuda(), args, dynamic_shapes=rows)
    return torch._inductor.aot_compile(program.module(check_guards=False), args, options={"aot_inductor.package": True})


if __name__ == "__main__":
    ids = torch.zeros(4, 2, dtype=torch.int64).cuda()
    methods = {
        "model": compiled(Lookup(), ids, torch.ones(3)),
        "columns": compiled(Columns(), ids),
        "hashed": compiled(Hashed(), ids),
    }
    package_aoti(str(OUTPUT / "cuda_packages.pt2"), methods)
