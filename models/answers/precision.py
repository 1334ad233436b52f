"""Traces that name float32, to be run in half precision. The answers are those in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.support import case, save, write_answers

WIDTH = 8


class Decoder(nn.Module):
    """One block, which protects its norm, angles, mask and softmax as Llama does."""

    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10, WIDTH)
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.projections = nn.Linear(WIDTH, 3 * WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.register_buffer("frequencies", 0.37 ** torch.arange(1.0, WIDTH + 1))

    def forward(self, ids: Tensor, positions: Tensor) -> dict[str, Tensor]:
        # Their squares are beyond float16.
        wide = (self.embedding(ids) * 300).to(torch.float32)
        x = self.gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(wide.dtype)
        turns = (positions[:, :, None].float() @ self.frequencies[None, :]).cos()
        query, key, value = self.projections(x).chunk(3, -1)
        lowest = torch.finfo(torch.float32).min
        mask = (ids == 0)[:, None, :].float() * lowest
        fused = functional.scaled_dot_product_attention(query * turns, key * turns, value, mask)
        scores = (query @ key.mT).masked_fill((ids == 0)[:, None, :], lowest)
        spelled = scores.softmax(-1, dtype=torch.float32) @ value
        in_place = (query @ key.mT).masked_fill_((ids == 0)[:, None, :], lowest).softmax(-1) @ value
        gathered = torch.zeros(x.shape).index_add_(1, torch.arange(ids.size(1)), value)
        return {"turns": turns, "hidden": self.norm(fused + spelled + in_place + gathered)}


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(self.lstm(x)[0])[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    # The second row is masked out entirely.
    tokens = torch.tensor([[3, 1, 0], [0, 0, 0]]), torch.tensor([[0, 1000, 4000], [0, 1, 2]])
    examples: dict[str, tuple[nn.Module, tuple]] = {
        "decoder": (Decoder(), tokens),
        "recurrent": (Recurrent(), (torch.randn(2, 3, WIDTH),)),
    }
    for name, (module, args) in examples.items():
        model = save(torch.jit.trace(module.eval(), args, strict=False), f"answers/{name}")
        write_answers(f"answers/{name}", {"forward": [case(model, *args)]})
