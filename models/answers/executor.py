"""Models whose answers depend on what Python does before it runs a graph."""

import torch
from torch import Tensor, nn
from torch.jit import export

from models.support import case, save, write_answers


class Numbers(nn.Module):
    """Tracing turns each of these numbers into a 0-d float64 tensor."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        steps = torch.arange(pixels.size(1))
        return pixels / 255.0, (pixels == 0) * -1e9, steps * -0.3 + pixels, pixels.sum(1) - 0.5


@torch.jit.interface
class Scaler(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        pass


class Scale(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels / 255.0


class NotInlined(nn.Module):
    """LibTorch runs a fork and a call through an interface as graphs of their own."""

    def __init__(self, pixels: Tensor) -> None:
        super().__init__()
        self.scalers = nn.ModuleList([torch.jit.trace(Scale(), pixels)])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        scaler: Scaler = self.scalers[pixels.dim() - 2]
        return scaler.forward(pixels), torch.jit.wait(torch.jit.fork(self.scalers[0], pixels))


class Twice(nn.Module):
    def forward(self, x: Tensor, offset: int) -> Tensor:
        return x * 2 + offset

    @export
    def other(self, x: Tensor) -> Tensor:
        return x


# TorchScript gives a hook the type of its module, and refuses an annotation there.
def shift(module, args: tuple[Tensor, int]) -> tuple[Tensor, int]:  # type: ignore[no-untyped-def]  # noqa: ANN001
    return args[0] + 10, args[1] + 1


def look(module, args: tuple[Tensor, int]) -> None:  # type: ignore[no-untyped-def]  # noqa: ANN001
    assert args[1] > 0, "the offset must be positive"


def name(module, args: tuple[Tensor, int], result: Tensor) -> dict[str, Tensor]:  # type: ignore[no-untyped-def]  # noqa: ANN001
    return {"given": args[0], "result": result}


class Parent(nn.Module):
    def __init__(self, child: nn.Module) -> None:
        super().__init__()
        self.child = child

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return self.child(x, 1)


def hooked() -> nn.Module:
    module = Twice()
    module.register_forward_pre_hook(shift)
    module.register_forward_pre_hook(look)
    module.register_forward_hook(name)
    return module


class Autocast(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return self.linear(x)

    @export
    def asks_about_gradients(self, x: Tensor) -> tuple[bool, bool, bool]:
        return self.linear.weight.requires_grad, self.linear.bias[:1].requires_grad, self.linear(x).requires_grad


if __name__ == "__main__":
    torch.manual_seed(0)
    pixels, x = torch.tensor([[0, 51, 255]], dtype=torch.uint8), torch.ones(1, 2)
    models = {
        "numbers": save(torch.jit.trace(Numbers(), pixels), "answers/numbers"),
        "not_inlined": save(NotInlined(pixels), "answers/not_inlined"),
        "hooks": save(hooked(), "answers/hooks"),
        "hooked_child": save(Parent(hooked()), "answers/hooked_child"),
        "autocast": save(Autocast(), "answers/autocast"),
    }
    calls: dict[str, list[tuple]] = {
        "numbers": [("forward", pixels)],
        "not_inlined": [("forward", pixels)],
        "hooks": [("forward", x, 1), ("other", x)],
        "hooked_child": [("forward", x), ("child", x, 2), ("child.forward", x, 2)],
        "autocast": [("forward", x), ("forward", x.bfloat16()), ("asks_about_gradients", x)],
    }
    with torch.inference_mode():
        for file, model in models.items():
            answers = {f"{to} {n}": [case(model, *args, method=to)] for n, (to, *args) in enumerate(calls[file])}
            write_answers(f"answers/{file}", answers)
