"""The tasks that generate text, with a decoder alone or after an encoder."""

import contextlib
from typing import Any

import torch
import transformers
from torch import Tensor

from . import loss
from .archive import ANY, Archive, say
from .caches import empty_cache, keys_and_values, states_of
from .generation_checks import generation_checks
from .generation_settings import generation_settings
from .refusal import Refusal
from .rope import rope_settings
from .source import Source
from .speech import add_speech
from .step import Encode, Step, cache_keyword
from .substitutes import substitutes
from .tokens import add_tokenizer, length_limit, made_up_ids, padded_text

# The sizes of the example. They are unlike, and above 1, so that torch.export ties no two together.
ROWS, NEW, COLUMNS = 2, 3, 8


def encoder_inputs(model: Any, lengths: list[int]) -> dict[str, Tensor]:
    config = model.config
    if not config.is_encoder_decoder:
        return {}
    if model.main_input_name == "input_ids":
        return padded_text(config, lengths)
    if not hasattr(config, "num_mel_bins"):
        raise Refusal("Export knows speech models that read a spectrogram of fixed size, as Whisper does.")
    # The encoder's convolutions halve the frames.
    return {"input_features": torch.randn(len(lengths), config.num_mel_bins, 2 * config.max_source_positions) / 2}


def in_dtype_of(model: Any, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: each.to(model.dtype) if each.is_floating_point() else each for name, each in inputs.items()}


def add_step(archive: Archive, model: Any, inputs: dict[str, Tensor], takes_length: bool) -> None:
    """The model first fills a cache of its own, which shows what the step has to hold."""
    tokens, filled = made_up_ids(model.config, ROWS, NEW), empty_cache(model)
    given = {"decoder_input_ids" if inputs else "input_ids": tokens, cache_keyword(model): filled}
    model(**given, **in_dtype_of(model, inputs), use_cache=True)
    own = filled.self_attention_cache if inputs else filled
    cache = [each.new_zeros(ROWS, each.shape[1], COLUMNS, each.shape[3]) for each in keys_and_values(own)]
    if not cache:
        raise Refusal("This model keeps no keys and values, so export cannot make a step of it.")
    example: dict[str, Any] = {
        "tokens": tokens,
        "positions": torch.arange(COLUMNS - NEW, COLUMNS).repeat(ROWS, 1),
        "mask": torch.ones(ROWS, COLUMNS, dtype=torch.int64),
        "cache": cache,
        **(Encode(model)(**inputs) if inputs else {}),
    }
    shapes = {
        name: [{0: ANY, 2: ANY}] * len(each) if isinstance(each, list) else {0: ANY, 1: ANY}
        for name, each in example.items()
    }
    if states := states_of(own):
        example["state"], shapes["state"] = [torch.zeros_like(each) for each in states], [{0: ANY}] * len(states)
    if takes_length:
        example["length"], shapes["length"] = torch.full((ROWS,), COLUMNS), {0: ANY}
    with substitutes(model):
        archive.add("forward", Step(model, filled), example, shapes)


def add_decoder(archive: Archive, source: Source, model: Any) -> None:
    rope = rope_settings(model, cache_keyword(model))
    settings = {**generation_settings(model, in_dtype_of(model, encoder_inputs(model, [4]))), **rope}
    archive.manifest["generation"] = settings
    inputs, tokenizer = encoder_inputs(model, [7, 4]), source.tokenizer()
    with contextlib.ExitStack() as measuring:
        if archive.compactor.kind and tokenizer is not None and not inputs:
            ids = tokenizer(loss.PROSE)["input_ids"][: settings["contextLength"]]
            measuring.enter_context(loss.in_next_tokens(say, model, ids))
        # The step comes first, since its output layer decides how a table that it shares with the encoder is rounded.
        add_step(archive, model, inputs, takes_length=bool(rope))
    if inputs:
        axes = {0: ANY, 1: ANY} if "input_ids" in inputs else {0: ANY}
        archive.add("encode", Encode(model), inputs, dict.fromkeys(inputs, axes))
    archive.checks["generations"] = generation_checks(model, settings, lambda length: encoder_inputs(model, [length]))
    add_tokenizer(archive, source, tokenizer, length_limit(model, tokenizer) if inputs else None)


def text_generation(archive: Archive, source: Source) -> None:
    if source.config.is_encoder_decoder:
        raise Refusal(f"{source.name} has an encoder. Use --task text2text-generation or automatic-speech-recognition.")
    add_decoder(archive, source, source.model(transformers.AutoModelForCausalLM))


def text_to_text(archive: Archive, source: Source) -> None:
    add_decoder(archive, source, source.model(transformers.AutoModelForSeq2SeqLM))


def speech_to_text(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForSpeechSeq2Seq)
    add_decoder(archive, source, model)
    add_speech(archive, source, model)
