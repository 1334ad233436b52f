"""Tensors of every dtype, and results that are not dense and row-major inside LibTorch."""

import torch
from torch import Tensor
from torch.jit import export

from models.support import case, save, write_answers


class Tensors(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x

    @export
    def to_double(self, x: Tensor) -> Tensor:
        return x.double()

    @export
    def cast_like(self, x: Tensor, like: Tensor) -> Tensor:
        return x.to(like.dtype)

    @export
    def views(self, x: Tensor) -> dict[str, Tensor]:
        return {"column": x[:, 1], "transposed": x.t(), "expanded": x[0].expand(2, 4), "tail": x[1:], "one": x[2, 3]}

    @export
    def channels_last(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)

    @export
    def sparse(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.to_sparse(), x.to_sparse_csr()

    @export
    def quantised(self, x: Tensor) -> Tensor:
        return torch.quantize_per_tensor(x, 0.5, 3, torch.quint8)

    @export
    def lazy_flags(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.conj(), x.conj().imag

    @export
    def add_in_place(self, x: Tensor) -> Tensor:
        return x.add_(1)

    @export
    def twice(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x + 1
        return y, y

    @export
    def marked_bytes(self, count: int) -> Tensor:
        out = torch.zeros(count, dtype=torch.uint8)
        out[0] = 1
        out[-1] = 2
        return out

    @export
    def nested(self, inputs: list[dict[str, Tensor]]) -> list[dict[str, Tensor]]:
        return inputs


def extremes(dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        return torch.tensor([limits.min, limits.max, limits.tiny / 4, 0.1, -0.0, torch.inf, torch.nan], dtype=dtype)
    return torch.tensor([torch.iinfo(dtype).min, 1, torch.iinfo(dtype).max], dtype=dtype)


if __name__ == "__main__":
    model = save(Tensors(), "values/tensors")
    grid = torch.arange(12.0).reshape(3, 4)
    integers = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    real = ["float16", "bfloat16", "float32", "float64", *integers]
    samples = {name: extremes(getattr(torch, name)) for name in real} | {"bool": torch.tensor([True, False])}
    # Ties, overflow and underflow of both half-precision formats.
    awkward = torch.tensor(
        [0.1, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65519, 65520, 2**-25, 3e-8, 1e-5]
    )
    write_answers(
        "values/tensors",
        {
            **{name: case(model, sample) for name, sample in samples.items()},
            **{f"{name} as the model reads it": case(model, x, method="to_double") for name, x in samples.items()},
            **{
                f"rounding to {name}": case(model, awkward, samples[name], method="cast_like")
                for name in ("float16", "bfloat16")
            },
            "complex64": case(model, torch.tensor([[1 + 2j, -3j]])),
            "complex128": case(model, torch.tensor([0.1 + 0.2j], dtype=torch.complex128)),
            **{f"shape {shape}": case(model, torch.ones(shape)) for shape in ([0], [0, 3], [3, 0], [], [1, 1, 1])},
            "views": case(model, grid, method="views"),
            "channels last": case(model, grid.reshape(1, 3, 2, 2), method="channels_last"),
            "sparse": case(model, torch.tensor([[0.0, 2.0], [3.0, 0.0]]), method="sparse"),
            "quantised": case(model, torch.tensor([-1.0, 0.3, 7.0]), method="quantised"),
            "lazy conjugate and negative": case(model, torch.tensor([1 + 2j]), method="lazy_flags"),
        },
    )
