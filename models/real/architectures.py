"""Traces small, randomly weighted versions of transformers' architectures, and records their answers on one thread."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from models.real._shared import OUTPUT
from models.support import case, save, write_answers

TEXT = """albert bert deberta-v2 distilbert electra falcon gemma gemma2 gpt2 gpt_bigcode gpt_neox gptj llama
    mistral mobilebert modernbert mpnet olmo opt phi phi3 qwen2 qwen3 roberta roformer stablelm starcoder2""".split()  # noqa: SIM905
ENCODER_DECODER = ["bart", "marian", "mt5", "pegasus", "t5"]
IMAGE = ["beit", "clip_vision_model", "convnext", "dinov2", "mobilenet_v2", "resnet", "siglip_vision_model"]
IMAGE += ["swin", "vit"]
AUDIO = ["wav2vec2", "whisper"]

SIZES = {
    32: "hidden_size d_model embedding_size intra_bottleneck_size true_hidden_size word_embed_proj_dim image_size",
    64: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim vocab_size",
    2: """num_hidden_layers num_layers num_decoder_layers encoder_layers decoder_layers num_attention_heads
        num_key_value_heads encoder_attention_heads decoder_attention_heads""",
    16: "head_dim d_kv",
    8: "rotary_dim patch_size max_source_positions",
    0: "pad_token_id bos_token_id eos_token_id decoder_start_token_id",
}
PARTICULAR: dict[str, dict[str, Any]] = {
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1], "patch_size": 4},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2},
    "marian": {"decoder_vocab_size": 64},
    # With the usual small weights, its activations shrink to far below what float16 holds.
    "mobilenet_v2": {"initializer_range": 0.15, "depth_multiplier": 0.35},
    "resnet": {"hidden_sizes": [8, 16, 16, 32], "depths": [1, 1, 1, 1]},
    "swin": {"embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4, "patch_size": 4},
    "wav2vec2": {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16},
}


class Hidden(torch.nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        usual = AutoConfig.for_model(kind).to_dict()
        aliases = getattr(AutoConfig.for_model(kind), "attribute_map", {})
        wanted = {aliases.get(name, name): size for size, names in SIZES.items() for name in names.split()}
        small = {name: size for name, size in wanted.items() if name in usual}
        if kind == "swin":
            small = {"image_size": 32}
        config = AutoConfig.for_model(kind, **{**small, **PARTICULAR.get(kind, {}), "use_cache": False})
        self.model = AutoModel.from_config(config)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.model(**inputs).last_hidden_state


def inputs_for(kind: str) -> dict[str, Tensor]:
    ids, mask = torch.randint(1, 64, (2, 7)), torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    if kind in IMAGE:
        return {"pixel_values": torch.randn(2, 3, 32, 32)}
    if kind == "wav2vec2":
        return {"input_values": torch.randn(2, 1600)}
    if kind == "whisper":
        return {"input_features": torch.randn(2, 80, 16), "decoder_input_ids": ids}
    decoder = {"decoder_input_ids": ids[:, :5].clone()} if kind in ENCODER_DECODER else {}
    return {"input_ids": ids, "attention_mask": mask, **decoder}


def error_in(dtype: torch.dtype, model: Hidden, inputs: dict[str, Tensor]) -> float:
    """How far the eager model, cast as a Python user would, is from its float32 answer, as a share of that."""
    cast = {name: each.to(dtype) if each.is_floating_point() else each for name, each in inputs.items()}
    return float((copy.deepcopy(model).to(dtype)(cast) - model(inputs)).norm() / model(inputs).norm())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    answers = {}
    for kind in TEXT + ENCODER_DECODER + IMAGE + AUDIO:
        inputs = inputs_for(kind)
        eager = Hidden(kind).eval()
        with torch.no_grad():
            traced = torch.jit.trace(eager, (inputs,), check_trace=False)
            errors = {name: error_in(getattr(torch, name), eager, inputs) for name in ("bfloat16", "float16")}
        model = save(traced, OUTPUT / "architectures" / kind)
        with torch.inference_mode():
            answers[kind] = {**case(model, inputs), "errors": errors}
    write_answers(OUTPUT / "architectures", answers)
