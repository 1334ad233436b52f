"""One module with a method for each way of writing to it. A method's name says what the write is."""

import torch
from torch import Tensor
from torch.jit import export

from models.support import save


class Writer(torch.nn.Module):
    anchors: list[Tensor]
    sizes: list[int]
    tables: dict[int, Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.table = torch.zeros(2)
        self.other = torch.ones(2)
        self.anchors = [torch.ones(2), torch.ones(3)]
        self.sizes = []
        self.tables = {}
        self.count = 0
        self.flag = False

    @export
    def cache_of_a_size(self, x: Tensor) -> None:
        if self.table.size(0) < x.size(1):
            self.table = torch.arange(x.size(1))

    @export
    def cache_by_size(self, x: Tensor) -> None:
        self.tables[x.size(1)] = torch.arange(x.size(1))

    @export
    def cache_of_a_cast(self, x: Tensor) -> None:
        self.anchors = [anchor.to(x.device, x.dtype) for anchor in self.anchors]

    @export
    def cache_of_a_warning(self) -> None:
        if not self.flag:
            self.flag = True

    @export
    def cache_of_named_sizes(self, features: dict[str, Tensor], targets: dict[str, Tensor] | None) -> None:
        sizes: list[int] = []
        for name, feature in features.items():
            if name in ["p2", "p3"] and (targets is None or "boxes" in targets):
                sizes.append(feature.size(-1))
        self.sizes = sizes

    @export
    def cache_in_a_local_list(self, x: Tensor) -> list[Tensor]:
        both = [self.table]
        both.append(x.add_(self.other))
        return both

    @export
    def state_of_a_total(self, x: Tensor) -> None:
        self.count += x.size(0)

    @export
    def state_of_a_branch(self, x: Tensor) -> None:
        if bool(x.max() > 1):
            self.flag = True

    @export
    def state_of_a_selection(self, x: Tensor) -> None:
        self.count = x[x > 0].size(0)

    @export
    def state_of_a_toggle(self) -> None:
        if self.flag:
            self.flag = False
        else:
            self.flag = True

    @export
    def state_of_a_swap(self) -> None:
        self.table, self.other = self.other, self.table

    @export
    def state_of_chance(self) -> None:
        self.table = torch.rand(2)

    @export
    def state_through_a_view(self, x: Tensor) -> None:
        self.table[0] = x.sum()

    @export
    def state_through_a_local(self, x: Tensor) -> None:
        fresh = torch.zeros(2)
        fresh[0] = x.sum()
        self.table = fresh

    @export
    def state_through_a_list(self) -> None:
        for anchor in self.anchors:
            anchor.mul_(2)

    @export
    def state_of_growth(self) -> None:
        self.sizes.append(1)

    @export
    def state_in_a_fork(self) -> None:
        torch.jit.wait(torch.jit.fork(self.state_of_growth))


class Holder(torch.nn.Module):
    """A submodule's method counts only once it is asked for, so each can be judged alone."""

    def __init__(self) -> None:
        super().__init__()
        self.writer = Writer()

    def forward(self) -> Tensor:
        return self.writer.table + 1


if __name__ == "__main__":
    save(Holder(), "state/writes")
