"""Writes the archives that the tests load, for whichever PyTorch runs it."""

import warnings

import torch
from torch import Tensor, nn

from models.exported import _graphs, _signatures
from models.exported._archives import Export, record, save_archive
from models.support import MODELS, write_answers


@torch.library.custom_op("tests::only_in_python", mutates_args=())
def only_in_python(x: Tensor) -> Tensor:
    return x + 1


@only_in_python.register_fake
def _(x: Tensor) -> Tensor:
    return torch.empty_like(x)


class NeedsPython(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return only_in_python(x.relu())


def write_all() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    version = ".".join(torch.__version__.split(".")[:2])
    folder = MODELS / "exported" / version
    exports = {**_signatures.exports(), **_graphs.exports()}
    write_answers(folder, {name: record(each, folder / f"{name}.pt2") for name, each in exports.items()})

    parts = {"count": exports["counter"], "model": exports["ranker"], "layers": exports["shared"]}
    programs = {name: each.program() for name, each in parts.items()}
    save_archive({**programs, "again": programs["count"]}, folder / "several.pt2", {"labels.json": '["no", "yes"]'})
    save_archive({"model": Export(NeedsPython(), (torch.ones(2),)).program()}, folder / "needs_python.pt2")
