"""A transformers model as the step and the encoder that docs/generation.md describes."""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from .caches import cache_like, empty_cache, keys_and_values, states_of
from .rope import scaled_for


def cache_keyword(model: Any) -> str:
    """The name of this parameter depends on the version of transformers."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class Step(torch.nn.Module):
    def __init__(self, model: Any, example: Any) -> None:
        """`example` is a cache that the model has filled."""
        super().__init__()
        self.model = model
        self.example = lambda: example
        self.accepted = set(inspect.signature(model.forward).parameters)
        self.cache_keyword = cache_keyword(model)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        mask: Tensor,
        cache: list[Tensor],
        state: Any = None,
        length: Any = None,
        memory: Any = None,
        memory_mask: Any = None,
    ) -> Any:
        example, filled = self.example(), mask.shape[1] - tokens.shape[1]
        optional = {"position_ids" if memory is None else "decoder_position_ids": positions, "logits_to_keep": 1}
        arguments = {name: value for name, value in optional.items() if name in self.accepted}
        if memory is None:
            past = cache_like(example, cache, state or [], filled)
            arguments.update(input_ids=tokens, attention_mask=mask)
        else:
            # The cross-attention's keys and values are given, so only the shape of the encoder's output is read.
            encoded = memory[0].new_zeros(1).expand(*memory_mask.shape, self.model.config.hidden_size)
            arguments.update(
                decoder_input_ids=tokens,
                decoder_attention_mask=mask,
                attention_mask=memory_mask,
                encoder_outputs=BaseModelOutput(last_hidden_state=encoded),
            )
            past = EncoderDecoderCache(
                cache_like(example.self_attention_cache, cache, [], filled),
                cache_like(example.cross_attention_cache, memory, [], memory_mask.shape[1]),
            )
        with scaled_for(self.model, length):
            logits = self.model(**arguments, **{self.cache_keyword: past}, use_cache=True).logits[:, -1].float()
        return logits if state is None else (logits, states_of(past))


class Encode(torch.nn.Module):
    """Gives each decoder layer's keys and values for cross-attention, which stay the same for every token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any = None, attention_mask: Any = None, input_features: Any = None) -> Any:
        if input_features is None:
            encoded = self.model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)
        else:
            encoded = self.model.get_encoder()(input_features.to(self.model.dtype))
            attention_mask = torch.ones(encoded[0].shape[:2], dtype=torch.int64)
        # Only a call of the decoder computes them. The rest of that call is unused, and is dropped from the program.
        cache = empty_cache(self.model)
        tokens = torch.zeros(encoded[0].shape[0], 1, dtype=torch.int64)
        self.model(
            encoder_outputs=encoded, decoder_input_ids=tokens, use_cache=True, **{cache_keyword(self.model): cache}
        )
        return {"memory": keys_and_values(cache.cross_attention_cache), "memory_mask": attention_mask.clone()}
