"""Archives with weights as `export` stores them, and what Python answers after `torch.export.load`."""
# environment: torch

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from models.exported._archives import save_archive
from models.support import MODELS, case, write_answers
from python.exporter.compact import Compactor


class Network(nn.Module):
    """Uses a weight in each way that the exporter tells apart. 16 bits hold them all, though not the same 16."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.places = nn.Embedding(70, 64), nn.Embedding(64, 64)
        self.wide, self.odd = nn.Linear(64, 96), nn.Linear(50, 64)
        self.turned, self.bias = nn.Parameter(torch.randn(96, 50) / 10), nn.Parameter(torch.randn(50))
        self.mix = nn.Conv1d(64, 64, 1)
        self.bfloat16().float()
        self.wide.weight.copy_(torch.randn(96, 64).half() / 8)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.wide(self.table(ids) + self.places(ids % 64)).tanh()
        x = self.odd(torch.addmm(self.bias, x, self.turned))
        return nn.functional.linear(self.mix(x.unsqueeze(2)).squeeze(2), self.table.weight)


def record(name: str, kind: str | None) -> dict[str, Any]:
    torch.manual_seed(0)
    network, ids = Network().eval(), torch.tensor([3, 69, 0, 41, 8, 8, 20])
    original = case(network, ids)
    program = torch.export.export(network, (ids,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    Compactor(kind).compact(program)
    path = MODELS / "quantized" / f"{name}.pt2"
    save_archive({"model": program}, path)
    loaded = torch.export.load(path).module()
    # The exporter leaves the eager model with the weights that the file stands for.
    torch.testing.assert_close(loaded(ids), network(ids))
    return {"calls": [case(loaded, ids)], "original": original["result"], "wide": network.wide.weight[:2]}


class Use(nn.Module):
    """The second name is the one that the first part of `weight` would get in the graph."""

    def __init__(self, weight: nn.Parameter, multiply: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.weight, self.weight_0, self.multiply = weight, nn.Parameter(torch.randn(64)), multiply

    def forward(self, x: Tensor) -> Tensor:
        return self.multiply(x, self.weight) + self.weight_0


def check_shared_weight(first: Callable[[Tensor, Tensor], Tensor]) -> None:
    """Two programs that use one weight in different ways must both have the eager model's."""
    weight, x, compactor = nn.Parameter(torch.randn(64, 64).bfloat16().float()), torch.randn(2, 64), Compactor("int4")
    modules = [Use(weight, first), Use(weight, nn.functional.linear)]
    programs = [torch.export.export(module, (x,)) for module in modules]
    for program in programs:
        compactor.compact(program)
    torch.testing.assert_close([program.module()(x) for program in programs], [module(x) for module in modules])


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    kinds = {"export_16_bits": None, "export_int8": "int8", "export_int4": "int4"}
    write_answers("quantized/by_export", {name: record(name, kind) for name, kind in kinds.items()})
    check_shared_weight(torch.matmul)
    check_shared_weight(lambda x, weight: x @ weight.T)
    # The tests make this one larger, by replacing its sizes.
    layer = torch.export.export(nn.Linear(5, 7, bias=False), (torch.ones(1, 5),))
    save_archive({"model": layer}, MODELS / "quantized" / "layer.pt2")
