"""One tiny decoder of each family that needs more than keys and values under fixed positions."""

from typing import Any

import torch
import transformers as hf

from models.generate._shared import END, PAD, START, export, sure_answers
from models.support import write_answers

VOCABULARY = 96
SIZES: dict[str, Any] = {
    **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "initializer_range": 0.4},
    **{"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 256},
    **{"vocab_size": VOCABULARY, "pad_token_id": PAD, "eos_token_id": END, "bos_token_id": START},
}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 100.0, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
DYNAMIC_ROPE = {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 4.0}
LINEAR = {f"linear_{part}_head_dim": 4 for part in ("key", "value")}
FAMILIES = {
    # Its attention is scaled by the length of its cache.
    "llama4": hf.Llama4TextConfig(
        **SIZES,
        head_dim=8,
        floor_scale=16,
        attn_scale=1.0,
        no_rope_layers=[1, 0],
        moe_layers=[],
        intermediate_size_mlp=16,
    ),
    "qwen3_moe": hf.Qwen3MoeConfig(**SIZES, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=8),
    "mixtral": hf.MixtralConfig(**SIZES, num_local_experts=4, num_experts_per_tok=2),
    "gpt_oss": hf.GptOssConfig(**SIZES, head_dim=8, num_local_experts=4, num_experts_per_tok=2, sliding_window=12),
    "phi3": hf.Phi3Config(**SIZES, original_max_position_embeddings=32, rope_parameters=LONG_ROPE),
    "dynamic_rope": hf.LlamaConfig(**{**SIZES, "max_position_embeddings": 32}, rope_parameters=DYNAMIC_ROPE),
    "lfm2": hf.Lfm2Config(**SIZES, layer_types=["conv", "full_attention"], block_multiple_of=16),
    "qwen3_5": hf.Qwen3_5TextConfig(
        **SIZES,
        **LINEAR,
        head_dim=8,
        layer_types=["linear_attention", "full_attention"],
        linear_num_key_heads=1,
        linear_num_value_heads=2,
        rope_parameters={"rope_type": "default", "rope_theta": 100.0, "mrope_section": [1, 0, 0]},
    ),
}


def family(name: str) -> dict[str, Any]:
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(FAMILIES[name]).eval()
    export(name, model)
    return {
        name: sure_answers(model, (1, 3, 9, 20, 32, 33, 80), VOCABULARY, max_new_tokens=30),
        f"{name}_beams": sure_answers(model, (5, 26), VOCABULARY, max_new_tokens=12, num_beams=3),
    }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    write_answers("generate/families", {key: each for name in FAMILIES for key, each in family(name).items()})
