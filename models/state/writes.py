"""One module with a method for each way of writing to it. A method's name says what the write is."""

from typing import Any

import torch
from torch import Tensor
from torch.jit import export

from models.support import save


@torch.jit.interface
class Step(torch.nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Counting(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.calls = 0

    def forward(self, input: Tensor) -> Tensor:
        self.calls += 1
        return input


class Meter:
    def __init__(self) -> None:
        self.entries = 0

    def __enter__(self) -> None:
        self.entries += 1

    def __exit__(self, kind: Any, value: Any, trace: Any) -> None:
        pass


class Writer(torch.nn.Module):
    lazy: Tensor | None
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
        self.lazy = None
        self.steps = torch.nn.ModuleList([torch.nn.ReLU(), Counting()])
        self.meter = Meter()

    @export
    def cache_filled_once(self, x: Tensor) -> Tensor:
        if self.lazy is None:
            self.lazy = torch.arange(2.0)
        lazy = self.lazy
        assert lazy is not None
        return x + lazy

    @export
    def cache_behind_a_flag(self, x: Tensor) -> Tensor:
        if not self.flag:
            self.other = torch.arange(2.0)
            self.flag = True
        return x + self.other

    @export
    def cache_of_a_stride(self, image: Tensor, features: Tensor) -> Tensor:
        if self.count == 0:
            self.count = int(torch.tensor(image.size(-1) / features.size(-1)).round())
        return features * self.count

    @export
    def cache_within_a_call(self, x: Tensor) -> Tensor:
        self.count = x.size(1)
        return x / self.count

    @export
    def cache_of_nothing_in_a_layer(self, x: Tensor) -> Tensor:
        return torch.nn.functional.linear(x, self.table).type_as(self.other).relu_()

    @export
    def state_of_a_size_that_forward_shows(self, x: Tensor) -> None:
        if self.table.size(0) < x.size(1):
            self.table = torch.arange(x.size(1))

    @export
    def state_of_a_first_call(self, x: Tensor) -> Tensor:
        if not self.flag:
            self.flag = True
            return x * 0
        return x

    @export
    def state_of_a_first_write(self, x: Tensor) -> Tensor:
        y = x.clone()
        if not self.flag:
            self.flag = True
            y.zero_()
        return y

    @export
    def state_of_a_first_size(self, x: Tensor) -> Tensor:
        if self.count == 0:
            self.count = x.size(1)
        return x * self.count

    @export
    def state_of_a_previous_size(self, x: Tensor) -> Tensor:
        y = x * self.count
        self.count = x.size(1)
        return y

    @export
    def state_of_a_read_before_the_fill(self, x: Tensor) -> Tensor:
        y = x + self.other
        if not self.flag:
            self.other = torch.arange(2.0)
            self.flag = True
        return y

    def fill(self, length: int) -> Tensor:
        if not self.flag:
            self.other = torch.ones(length)
            self.flag = True
        return self.other

    @export
    def state_of_two_fills(self, x: Tensor) -> Tensor:
        return self.fill(2) if x.size(0) > 1 else self.fill(3)

    @export
    def state_of_a_refusal(self, x: Tensor) -> Tensor:
        assert not self.flag, "used already"
        self.flag = True
        return x

    @export
    def state_of_a_size_in_a_dict(self, x: Tensor) -> int:
        self.tables[x.size(1)] = torch.zeros(1)
        return len(self.tables)

    @export
    def state_through_a_hidden_alias(self, x: Tensor) -> Tensor:
        return torch.einsum("i->i", self.other).add_(x)

    @export
    def state_of_running_statistics(self, x: Tensor) -> Tensor:
        return torch.nn.functional.batch_norm(x, self.table, self.other, training=True)

    @export
    def state_behind_an_interface(self, x: Tensor) -> Tensor:
        step: Step = self.steps[x.size(0)]
        return step.forward(x)

    @export
    def state_of_a_with_block(self, x: Tensor) -> Tensor:
        with self.meter:
            return x + 1

    @export
    def cache_by_size(self, x: Tensor) -> None:
        self.tables[x.size(1)] = torch.arange(x.size(1))

    @export
    def cache_of_a_cast(self, x: Tensor) -> Tensor:
        self.anchors = [anchor.to(x.device, x.dtype) for anchor in self.anchors]
        return x + self.anchors[0]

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
