"""Archives that call an operator which test/formats/exported/library.c defines. It writes to its argument."""

import torch
from torch import Tensor, nn

from models.exported._archives import Export, record
from models.support import MODELS, write_answers


@torch.library.custom_op("acme::negate_", mutates_args=("x",))
def negate(x: Tensor) -> None:
    x.neg_()


class Negates(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x + 1
        before = y * 2
        negate(y)
        negate(y[1:])
        negate(y[0])
        return before, y


if __name__ == "__main__":
    torch.manual_seed(0)
    rows = ({0: torch.export.Dim.AUTO},)
    exports = {
        name: Export(Negates(), (torch.rand(3),), rows, [(torch.rand(5),)], decomposed=name == "decomposed")
        for name in ("plain", "decomposed")
    }
    folder = MODELS / "exported" / "library"
    write_answers(folder, {name: record(each, folder / f"{name}.pt2") for name, each in exports.items()})
