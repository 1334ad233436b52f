"""A transformers model as the step that docs/generation.md describes, whose cache is written where it lies."""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_outputs import BaseModelOutput

from .refusal import Refusal


class Window(DynamicLayer):
    """One layer's keys and values, whose columns from `filled` on are there for this step to write."""

    def __init__(self, keys: Tensor, values: Tensor, filled: int) -> None:
        super().__init__()
        self.keys, self.values, self.filled = keys, values, filled
        self.dtype, self.device, self.is_initialized = keys.dtype, keys.device, True

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        # Writing to a slice would tie the exported sizes to whether the slice is dense.
        columns = torch.arange(keys.shape[2], device=keys.device) + self.filled
        self.filled = self.keys.shape[2]
        return self.keys.index_copy_(2, columns, keys), self.values.index_copy_(2, columns, values)

    def get_seq_length(self) -> int:
        return self.filled


def windows(tensors: list[Tensor], filled: int) -> Cache:
    return Cache(layers=[Window(keys, values, filled) for keys, values in zip(tensors[::2], tensors[1::2])])


def require_plain_cache(model: Any) -> None:
    layers = DynamicCache(config=model.config).layers
    odd = next((type(each) for each in layers if type(each) not in (DynamicLayer, DynamicSlidingWindowLayer)), None)
    if odd is not None:
        raise Refusal(
            f"This model keeps more than keys and values ({odd.__name__}), so export cannot make a step of it."
        )


def tensors_of(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def attend_without_copies(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> Any:
    """Under a mask, transformers repeats shared heads, which copies the whole cache for each token."""
    is_plain = all(options.get(name) is None for name in ("position_bias", "softcap"))
    if mask is None or key.shape[1] == query.shape[1] or not is_plain:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(query, key, value, mask, scale=options.get("scaling"), enable_gqa=True).transpose(1, 2), None


def share_heads_in_place(shares: bool) -> None:
    AttentionInterface.register("sdpa", attend_without_copies if shares else sdpa_attention_forward)


def empty_cache(model: Any) -> Any:
    return EncoderDecoderCache(DynamicCache(), DynamicCache()) if model.config.is_encoder_decoder else DynamicCache()


def cache_keyword(model: Any) -> str:
    """transformers is renaming this parameter."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class Step(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.accepted = set(inspect.signature(model.forward).parameters)
        self.cache_keyword = cache_keyword(model)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        mask: Tensor,
        cache: list[Tensor],
        memory: Any = None,
        memory_mask: Any = None,
    ) -> Tensor:
        past = windows(cache, mask.shape[1] - tokens.shape[1])
        optional = {"position_ids" if memory is None else "decoder_position_ids": positions, "logits_to_keep": 1}
        arguments = {name: value for name, value in optional.items() if name in self.accepted}
        if memory is None:
            arguments.update(input_ids=tokens, attention_mask=mask)
        else:
            # With its keys and values at hand, only the shape of the encoder's output is read.
            states = memory[0].new_zeros(1).expand(*memory_mask.shape, self.model.config.hidden_size)
            arguments.update(
                decoder_input_ids=tokens,
                decoder_attention_mask=mask,
                attention_mask=memory_mask,
                encoder_outputs=BaseModelOutput(last_hidden_state=states),
            )
            past = EncoderDecoderCache(past, windows(memory, memory_mask.shape[1]))
        return self.model(**arguments, **{self.cache_keyword: past}, use_cache=True).logits[:, -1].float()


class Encode(torch.nn.Module):
    """The keys and values that each decoder layer makes of the encoder's output. They stay the same for every token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any = None, attention_mask: Any = None, input_features: Any = None) -> Any:
        if input_features is None:
            encoded = self.model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)
        else:
            encoded = self.model.get_encoder()(input_features.to(self.model.dtype))
            attention_mask = torch.ones(encoded[0].shape[:2], dtype=torch.int64)
        # Only a decoder's call makes them. The rest of that call is unused, and is dropped from the program.
        cache = empty_cache(self.model)
        tokens = torch.zeros(encoded[0].shape[0], 1, dtype=torch.int64)
        self.model(
            encoder_outputs=encoded, decoder_input_ids=tokens, use_cache=True, **{cache_keyword(self.model): cache}
        )
        return {"memory": tensors_of(cache.cross_attention_cache), "memory_mask": attention_mask.clone()}
