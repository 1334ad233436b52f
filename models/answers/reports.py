"""Models that have something to say, and files that need a particular setting or refusal."""

import warnings

import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn import intrinsic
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


class EveryInt8Layer(nn.Module):
    """One input for each kind of layer, since rounding in one would be magnified by the next."""

    def __init__(self) -> None:
        super().__init__()
        self.start, self.end = quantization.QuantStub(), quantization.DeQuantStub()
        self.rows = nn.ModuleList([nn.Linear(4, 3), intrinsic.LinearReLU(nn.Linear(4, 3), nn.ReLU())])
        self.lines = nn.ModuleList([nn.Conv1d(8, 4, 3, 2, 1), nn.ConvTranspose1d(8, 4, 3, 2, 1, 1)])
        fused = intrinsic.ConvReLU2d(nn.Conv2d(8, 4, 3, groups=2, dilation=2, padding=2), nn.ReLU())
        self.images = nn.ModuleList([nn.Conv2d(8, 4, (3, 1)), fused, nn.ConvTranspose2d(8, 4, 2, 2)])

    def forward(self, images: Tensor) -> list[Tensor]:
        x = self.start(images)
        results = [layer(x) for layer in [*self.rows, *self.images]] + [layer(x.flatten(2)) for layer in self.lines]
        return [self.end(each) for each in results]


def every_int8_layer(example: Tensor) -> nn.Module:
    layers = EveryInt8Layer().eval()
    layers.qconfig = quantization.get_default_qconfig("qnnpack")._replace(activation=quantization.MinMaxObserver)  # type: ignore[assignment]
    for weight in layers.parameters():
        nn.init.uniform_(weight, 0.5, 1)
    quantization.prepare(layers, inplace=True)(example)
    return torch.jit.trace(quantization.convert(layers), example, strict=False)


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
    bright = torch.rand(1, 8, 4, 4).sqrt()
    model = save(every_int8_layer(bright), "answers/full_range")
    write_answers("answers/full_range", {"forward": [case(model, bright)]})
