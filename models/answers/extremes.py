"""Numbers that load-time arithmetic or half precision could get wrong. The answers are those in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.support import case, save, write_answers


class Extremes(nn.Module):
    floor: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.zero, self.tiny, self.lowest = 0, 1e-12, -1e9
        self.register_buffer("floor", torch.tensor(1e-10))
        self.register_buffer("count", torch.tensor([4096.0]))
        self.same = nn.Conv1d(2, 2, 3, padding="same")

    def forward(self, x: Tensor) -> Tensor:
        return x + 4 % self.zero if x.size(0) > 100 else x

    @torch.jit.export
    def logarithm(self, x: Tensor) -> Tensor:
        return torch.log(x.relu() + self.floor)

    @torch.jit.export
    def signs(self, x: Tensor) -> Tensor:
        return x / (x.abs() + self.tiny)

    @torch.jit.export
    def masked(self, x: Tensor) -> Tensor:
        return x.masked_fill(x <= 0, self.lowest).softmax(-1)

    @torch.jit.export
    def counted(self, x: Tensor) -> Tensor:
        return x + (self.count.add_(1) - 4096)

    @torch.jit.export
    def loss(self, x: Tensor) -> Tensor:
        return functional.mse_loss(x * 512, x * 0) / 512**2

    @torch.jit.export
    def angles(self, x: Tensor) -> Tensor:
        return torch.view_as_complex(x).abs()

    @torch.jit.export
    def activated(self, x: Tensor) -> Tensor:
        return torch.einsum("ij,j->i", x, self.same.weight[0, :, 0]).relu_()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = save(Extremes().eval(), "answers/extremes")
    names = ["forward", "logarithm", "signs", "masked", "counted", "loss", "angles", "activated"]
    values = torch.tensor([[0.0, 2.0], [-1.0, 0.5]])
    write_answers("answers/extremes", {name: [case(model, values, method=name)] for name in names})
