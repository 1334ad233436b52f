"""Writes the benchmark's networks as traces and as ONNX, with a list of them. Their weights are random."""
# environment: vision

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.flop_counter import FlopCounterMode

from bench import plain_networks as plain
from bench.networks import Mlp, ResNet18

Builder = Callable[[], nn.Module]


class FirstOutput(nn.Module):
    def __init__(self, inner: Any, call: Callable[[Any, Tensor], Any] = lambda inner, x: inner(x)) -> None:
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, x: Tensor) -> Tensor:
        first: Tensor = pytree.tree_leaves(self.call(self.inner, x))[0]
        return first


def transformer(kind: str, head: str = "", /, part: str = "", **settings: Any) -> Builder:
    config = transformers.AutoConfig.for_model(kind, **settings)
    return lambda: FirstOutput(getattr(transformers, f"AutoModel{head}").from_config(config).get_submodule(part))


def from_torchvision(name: str, **settings: Any) -> Builder:
    return lambda: FirstOutput(torchvision.models.get_model(name, **settings))


def from_timm(name: str) -> Builder:
    return lambda: timm.create_model(name)


def ssdlite() -> nn.Module:
    """Up to its heads, since ONNX takes the choice of boxes in another form."""
    detector = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
    return FirstOutput(detector, lambda it, x: torch.cat(list(it.head(list(it.backbone(x).values())).values()), 2))


def hifi_gan() -> nn.Module:
    return transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig(upsample_initial_channel=256))


@dataclass
class Network:
    title: str
    build: Builder
    shape: list[int]
    takes_ids: bool = False


IMAGE = [1, 3, 224, 224]
CLASSIFIER, DECODER = "ForImageClassification", "ForCausalLM"
SMALL: dict[str, Any] = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
SIX_HEADS: dict[str, Any] = {**SMALL, "num_attention_heads": 6}
LLAMA: dict[str, Any] = {
    "hidden_size": 576,
    "num_hidden_layers": 8,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
}
DEBERTA: dict[str, Any] = {
    **SIX_HEADS,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "vocab_size": 30000,
}
# The first twelve have been tuned on for longest. The networks that are set aside must never be profiled or tuned on.
GROUPS = {
    "twelve": {
        "mlp": Network("MLP, 256-1024-1024-10", Mlp, [1, 256]),
        "lstm": Network("LSTM, 2 x 256", lambda: FirstOutput(nn.LSTM(256, 256, 2, batch_first=True)), [1, 50, 256]),
        "mobilenet": Network(
            "MobileNetV2", transformer("mobilenet_v2", CLASSIFIER, num_labels=1000, tf_padding=False), IMAGE
        ),
        "resnet18": Network("ResNet-18", ResNet18, IMAGE),
        "resnet50": Network("ResNet-50", transformer("resnet", CLASSIFIER, num_labels=1000), IMAGE),
        "convnext": Network("ConvNeXt-T", transformer("convnext", CLASSIFIER, num_labels=1000), IMAGE),
        "vit": Network("ViT, 6 x 384", transformer("vit", CLASSIFIER, num_labels=1000, **SIX_HEADS), IMAGE),
        "bert32": Network("BERT, 6 x 384, 32 tokens", transformer("bert", **SMALL), [1, 32], True),
        "bert128": Network("BERT, 6 x 384, 128 tokens", transformer("bert", **SMALL), [1, 128], True),
        "gpt2": Network("GPT-2, 4 layers", transformer("gpt2", DECODER, n_layer=4, use_cache=False), [1, 16], True),
        "llama": Network(
            "Llama, 8 x 576",
            transformer("llama", DECODER, num_key_value_heads=3, use_cache=False, **LLAMA),
            [1, 16],
            True,
        ),
        "wav2vec2": Network("wav2vec2, 6 x 384", transformer("wav2vec2", **SIX_HEADS), [1, 16_000]),
    },
    "tuned": {
        "efficientnet": Network("EfficientNet-B0", from_torchvision("efficientnet_b0"), IMAGE),
        "densenet": Network("DenseNet-121", from_torchvision("densenet121"), IMAGE),
        "shufflenet": Network("ShuffleNetV2", from_torchvision("shufflenet_v2_x1_0"), IMAGE),
        "regnet": Network("RegNetY-400MF", from_torchvision("regnet_y_400mf"), IMAGE),
        "swin": Network("Swin-T", from_torchvision("swin_t"), IMAGE),
        "lraspp": Network("LR-ASPP", from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), IMAGE),
        "mobilevit": Network("MobileViT-XXS", from_timm("mobilevit_xxs"), [1, 3, 256, 256]),
        "poolformer": Network("PoolFormer-S12", from_timm("poolformer_s12"), IMAGE),
        "segformer": Network("SegFormer-B0", transformer("segformer", "ForSemanticSegmentation"), [1, 3, 256, 256]),
        "deberta": Network("DeBERTa, 6 x 384", transformer("deberta-v2", **DEBERTA), [1, 64], True),
        "hifigan": Network("HiFi-GAN", hifi_gan, [1, 24, 80]),
        "unet": Network("U-Net", plain.UNet, [1, 3, 128, 128]),
        "yolo": Network("YOLO-like detector", plain.Yolo, [1, 3, 320, 320]),
        "wavenet": Network("WaveNet", plain.WaveNet, [1, 1, 2000]),
        "dlrm": Network("DLRM, 26 tables", plain.Dlrm, [1, 26], True),
        "features": Network("FT-Transformer", plain.FeatureTransformer, [1, 40]),
    },
    "aside": {
        "googlenet": Network("GoogLeNet", from_torchvision("googlenet", aux_logits=False, init_weights=True), IMAGE),
        "resnext": Network("ResNeXt-50", from_torchvision("resnext50_32x4d"), IMAGE),
        "ssdlite": Network("SSDlite", ssdlite, [1, 3, 320, 320]),
        "ghostnet": Network("GhostNet", from_timm("ghostnet_100"), IMAGE),
        "edgenext": Network("EdgeNeXt-XXS", from_timm("edgenext_xx_small"), [1, 3, 256, 256]),
        "levit": Network("LeViT-128S", from_timm("levit_128s"), IMAGE),
        "t5": Network("T5-small encoder", transformer("t5", "ForTextEncoding"), [1, 64], True),
        "mobilebert": Network("MobileBERT", transformer("mobilebert"), [1, 64], True),
        "conformer": Network("Conformer, 6 x 384", transformer("wav2vec2-conformer", **SIX_HEADS), [1, 16_000]),
        "encodec": Network("EnCodec decoder", transformer("encodec", part="decoder"), [1, 128, 40]),
        "style": Network("Style transfer", plain.style_transfer, [1, 3, 128, 128]),
        "textcnn": Network("Text CNN", plain.TextCnn, [1, 100], True),
        "cross": Network("Deep & Cross, 39 tables", plain.DeepAndCross, [1, 39], True),
        "tabular": Network("Tabular ResNet", plain.tabular_resnet, [1, 40]),
    },
    "int8 only": {"distilbert": Network("DistilBERT, 32 tokens", transformer("distilbert"), [1, 32], True)},
}
# The older ONNX exporter is ten times as fast, but lacks an operator of these.
NEED_DYNAMO = {"gpt2", "llama"}
ALSO_IN_INT8 = {"bert32", "distilbert", "gpt2", "llama"}


def example_for(network: Network, rows: int) -> Tensor:
    shape = [rows, *network.shape[1:]]
    return torch.randint(2000, 2700, shape) if network.takes_ids else torch.rand(shape) - 0.5


def settle_batch_norms(module: nn.Module, examples: Tensor) -> None:
    """With their first statistics, a deep network's activations vanish, and every runtime would answer with zeros."""
    norms = [each for each in module.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = None
    if norms:
        module(examples)
    module.eval()


def write(name: str, network: Network, folder: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    module, example = network.build().eval(), example_for(network, 1)
    settle_batch_norms(module, example_for(network, 4))
    with torch.no_grad():
        torch.jit.trace(module, (example,), check_trace=False).save(folder / f"{name}.pt")
    onnx = folder / f"{name}.onnx"
    # With gradients on, PyTorch's own layers keep to operators that ONNX has and that the counter knows.
    options = {"input_names": ["x"], "opset_version": 20, "external_data": False, "verbose": False}
    torch.onnx.export(module, (example,), onnx, dynamo=name in NEED_DYNAMO, **options)
    by_products = nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH)
    with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False), by_products:
        module(example)
    if name in ALSO_IN_INT8:
        quantize_dynamic(onnx, folder / f"{name}_int8.onnx", op_types_to_quantize=["MatMul", "Gemm"])
    facts = {"name": name, "title": network.title, "shape": network.shape, "takesIds": network.takes_ids}
    return {**facts, "flops": counter.get_total_flops(), "hasInt8": name in ALSO_IN_INT8}


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    written = [{**write(*each, target), "group": group} for group, named in GROUPS.items() for each in named.items()]
    (target / "networks.json").write_text(json.dumps(written))
