"""Methods that write to a tensor made from constants, through an alias that no schema declares."""

import torch
from torch import Tensor, nn
from torch.jit import export
from torch.nn import functional

from models.support import case, save, write_answers


def mark(marks: Tensor, x: Tensor) -> Tensor:
    marks[x.argmax()] = 1.0
    return marks


class Marks(nn.Module):
    """The length is an attribute, so Python makes a new tensor for each call, where freezing finds a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.length = 4
        self.kept = torch.zeros(0)

    def blank(self) -> Tensor:
        return torch.zeros(self.length)

    def forward(self, x: Tensor) -> Tensor:
        return mark(self.blank().type_as(x), x)

    @export
    def through_dropout(self, x: Tensor) -> Tensor:
        return mark(functional.alpha_dropout(functional.dropout(self.blank(), 0.5, self.training)), x)

    @export
    def through_einsum(self, x: Tensor) -> Tensor:
        return mark(torch.einsum("i->i", self.blank()), x)

    @export
    def through_broadcast(self, x: Tensor) -> Tensor:
        return mark(torch.broadcast_tensors(x, self.blank())[1], x)

    @export
    def through_a_chain(self, x: Tensor) -> Tensor:
        same = torch.atleast_1d(self.blank()).sum_to_size(x.size())
        return mark(torch.cartesian_prod(same.dequantize().conj_physical().to_dense()), x)

    @export
    def through_unsafe_split(self, x: Tensor) -> Tensor:
        return mark(self.blank().unsafe_split(x.size(0))[0], x)

    @export
    def through_set(self, x: Tensor) -> Tensor:
        marks = x.clone()
        marks.set_(self.blank())
        return mark(marks, x)

    @export
    def through_a_dict(self, x: Tensor) -> Tensor:
        named = {"x": x}
        named["marks"] = self.blank().type_as(x)
        return mark(named.get("marks", x), x)

    @export
    def through_a_fork(self, x: Tensor) -> Tensor:
        return torch.jit.wait(torch.jit.fork(mark, self.blank().type_as(x), x))

    @export
    def through_an_attribute(self, x: Tensor) -> Tensor:
        self.kept = self.blank()
        return mark(self.kept, x)

    @export
    def in_a_loop(self, x: Tensor) -> Tensor:
        total = x * 0
        for _ in range(x.size(0)):
            total = total + self.blank().type_as(x).add_(x)
        return total


class Sizes(nn.Module):
    """What folding must leave alone, and what it should not."""

    narrow: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.side = 12000
        self.register_buffer("narrow", torch.randint(-9, 9, (40, 40), dtype=torch.int8))

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.ones(self.side, self.side).triu()[0, : x.size(0)] if x.size(0) > 1000 else x

    @export
    def expands_weights(self, x: Tensor) -> Tensor:
        return x @ (self.narrow * 0.5)

    @export
    def makes_a_mask(self, x: Tensor) -> Tensor:
        return x @ torch.ones(self.side // 300, self.side // 300).triu()


class Layouts(nn.Module):
    """Methods that can tell how a convolution lays its result out."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 8, 1)
        self.second = nn.Conv2d(8, 8, 1)
        self.linear = nn.Linear(3, 3)
        self.wide = nn.Conv2d(3, 2, (5, 1), stride=(1, 2), padding=(8, 1), dilation=(1, 3), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.first(x.permute(0, 3, 1, 2))
        y.permute(0, 2, 3, 1).view(-1, 8)[:, 0] = 0.0
        return y

    @export
    def two_layers_back(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x.permute(0, 3, 1, 2)).relu()).sigmoid()
        y.permute(0, 2, 3, 1).reshape(-1, 8)[:, 0] = 0.0
        return y

    @export
    def write_to_a_copy(self, x: Tensor) -> Tensor:
        y = self.first(x.permute(0, 3, 1, 2))
        y.contiguous().zero_()
        return y

    @export
    def write_under_a_view(self, x: Tensor) -> Tensor:
        y = self.first(x)
        rows = [y.flatten(1)]
        y.mul_(2)
        return rows[0]

    @export
    def strides(self, x: Tensor) -> tuple[list[int], list[int]]:
        return self.first(x.permute(0, 3, 1, 2)).stride(), self.first(x[:, :, :1, :1]).stride()

    @export
    def sum_like_its_first_operand(self, x: Tensor) -> Tensor:
        y = x.transpose(2, 3) + self.linear(x)
        y.flatten().zero_()
        return y

    @export
    def wide_padding(self, x: Tensor) -> Tensor:
        y = self.wide(x)
        y += self.wide(x * 0.5).mean([-1, -2], True)
        return y


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = save(Marks().eval(), "answers/marks")
    names = [name for name in vars(Marks) if name.startswith(("forward", "through", "in_"))]
    write_answers("answers/marks", {name: [case(model, row, method=name) for row in torch.eye(4)] for name in names})

    model = save(Sizes(), "answers/sizes")
    row = torch.randn(1, 40)
    names = ["forward", "expands_weights", "makes_a_mask"]
    write_answers("answers/sizes", {name: [case(model, row, method=name)] for name in names})

    model = save(Layouts().eval(), "answers/layouts")
    inputs = {name: torch.randn(2, 3, 3, 3) for name in vars(Layouts) if not name.startswith("_")}
    inputs["wide_padding"] = torch.randn(1, 3, 7, 1)
    write_answers("answers/layouts", {name: [case(model, x, method=name)] for name, x in inputs.items()})
