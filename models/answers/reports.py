"""Models that have something to say, and files that need a particular setting or refusal."""

import warnings

import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.jit import export

from models.support import MODELS, case, records_of, save, write_answers, write_archive


class Talkative(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.InstanceNorm1d(2)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x)

    @export
    def say(self, text: str) -> str:
        warnings.warn(text)  # noqa: B028
        return text

    @export
    def say_in_a_fork(self, text: str) -> str:
        return torch.jit.wait(torch.jit.fork(self.say, text))

    @export
    def spread(self, x: Tensor) -> Tensor:
        return x.std()


def quantised_for_qnnpack() -> nn.Module:
    """Uses all eight bits of its activations, which x86's engine cannot add up without overflow."""
    layers = nn.Sequential(quantization.QuantStub(), nn.Linear(64, 2), quantization.DeQuantStub()).eval()
    layers.qconfig = quantization.get_default_qconfig("qnnpack")._replace(activation=quantization.MinMaxObserver)
    nn.init.constant_(layers[1].weight, 0.02)
    quantization.prepare(layers, inplace=True)(torch.arange(2.0)[:, None].expand(2, 64))
    return quantization.convert(layers)


if __name__ == "__main__":
    torch.manual_seed(0)
    save(Talkative().eval(), "answers/talkative")

    network = torch.jit.script(nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU()).eval())
    write_archive(records_of(torch.jit.optimize_for_inference(network)), MODELS / "answers/for_inference.bin")
    # PyTorch's current wheels cannot optimise for mobile, so this names the operator that older ones write.
    records = records_of(torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval())))
    renamed = {key: code.replace(b"torch.linear(", b"ops.prepacked.linear_clamp_run(") for key, code in records.items()}
    write_archive(renamed, MODELS / "answers/for_mobile.bin")
    first = {"model/version": b"1\n", "model/code/model.py": b"", "model/model.json": b'{"protoVersion":"1"}'}
    write_archive(first, MODELS / "answers/first_format.bin")

    torch.backends.quantized.engine = "qnnpack"
    model = save(quantised_for_qnnpack(), "answers/qnnpack")
    write_answers("answers/qnnpack", {"forward": [case(model, torch.ones(1, 64))]})
