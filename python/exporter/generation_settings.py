"""Turns a model's generation_config.json into the `generation` section of the manifest."""

from typing import Any
from unittest import mock

from torch import Tensor
from transformers import GenerationConfig, GenerationMixin

from .refusal import Refusal

# Settings that the generator takes as they are, each with its name in the manifest.
COPIED = {
    "max_length": "maxLength",
    "max_new_tokens": "maxTokens",
    "min_length": "minLength",
    "min_new_tokens": "minTokens",
    "num_beams": "beams",
    "length_penalty": "lengthPenalty",
    "early_stopping": "earlyStopping",
    "renormalize_logits": "renormalizes",
    "top_k": "topK",
    "top_p": "topP",
    "top_h": "topH",
    "min_p": "minP",
    "typical_p": "typicalP",
    "epsilon_cutoff": "epsilonCutoff",
    "eta_cutoff": "etaCutoff",
    "repetition_penalty": "repetitionPenalty",
    "encoder_repetition_penalty": "encoderRepetitionPenalty",
    "no_repeat_ngram_size": "noRepeatNgramSize",
    "encoder_no_repeat_ngram_size": "encoderNoRepeatNgramSize",
    "exponential_decay_length_penalty": "endTokenBoost",
    "bad_words_ids": "bannedSequences",
    "suppress_tokens": "bannedTokens",
    "begin_suppress_tokens": "bannedFirstTokens",
    "forced_bos_token_id": "forcedFirstToken",
}
# Settings that `generation_settings` converts, or whose effect `start_tokens` observes.
CONVERTED = [
    "do_sample",
    "temperature",
    "sequence_bias",
    "eos_token_id",
    "forced_eos_token_id",
    "bos_token_id",
    "decoder_start_token_id",
    "language",
    "task",
    "forced_decoder_ids",
    "lang_to_id",
    "task_to_id",
    "no_timestamps_token_id",
    "is_multilingual",
    "max_initial_timestamp_index",
]
# Settings that change how transformers gets to its first answer, or what else it returns, and not that answer.
HARMLESS = [
    "pad_token_id",
    "use_cache",
    "cache_config",
    "max_cache_len",
    "num_return_sequences",
    "return_dict_in_generate",
    "output_attentions",
    "output_hidden_states",
    "output_scores",
    "output_logits",
    "remove_invalid_values",
    "low_memory",
    "num_assistant_tokens",
    "num_assistant_tokens_schedule",
    "assistant_confidence_threshold",
    "assistant_early_exit",
    "assistant_lookbehind",
    "target_lookbehind",
    "prompt_lookup_num_tokens",
    "max_matching_ngram_size",
    "use_mtp",
    "compile_config",
    "disable_compile",
    "continuous_batching_config",
    "prefill_chunk_size",
    "transformers_version",
    "alignment_heads",
    "prev_sot_token_id",
]
# Any other setting is refused, unless it is None or False, or has one of these values.
ACCEPTED: dict[str, list[Any]] = {
    "guidance_scale": [1],
    "num_beam_groups": [1],
    # `generation_settings` converts this one. Its other value, "word", asks for timestamps that the file cannot give.
    "return_timestamps": [True],
    "cache_implementation": ["dynamic", "static", "hybrid", "hybrid_chunked", "sliding_window", "offloaded"],
}
# For a model with relative positions that states no limit.
DEFAULT_CONTEXT = 2048


def listed(tokens: int | list[int] | None) -> list[int]:
    return [] if tokens is None else [tokens] if isinstance(tokens, int) else list(tokens)


def refuse_the_rest(model: Any) -> None:
    # transformers' own `generate` reads only the settings that it declares. A model's own may read any.
    reads_any = type(model).generate is not GenerationMixin.generate
    for name, value in vars(model.generation_config).items():
        is_understood = name in COPIED or name in CONVERTED or name in HARMLESS or name.startswith("_")
        is_accepted = not value or value in ACCEPTED.get(name, [])
        if not is_understood and not is_accepted and (reads_any or hasattr(GenerationConfig(), name)):
            fix = "Remove it from a copy of the model's folder, if you can do without it."
            raise Refusal(f"generation_config.json sets {name}, which the generator does not apply. {fix}")


def start_tokens(model: Any, inputs: dict[str, Tensor]) -> list[int | list[int]]:
    """The tokens that `generate` gives the decoder first.

    An entry that is a list of ids lets the model pick one of them. Whisper detects the language this way.
    """
    settings = model.generation_config
    if not model.config.is_encoder_decoder:
        return [*listed(settings.bos_token_id)]
    start: list[int | list[int]] = []

    def observe(tokens: Tensor, scores: Tensor) -> Tensor:
        start[:] = tokens[0].tolist()
        return scores

    detects = getattr(model, "detect_language", None)
    with mock.patch.object(model, "detect_language", wraps=detects, create=True) as detection:
        model.generate(**inputs, max_new_tokens=1, logits_processor=[observe])
    if detection.called:
        start[1] = sorted(settings.lang_to_id.values())
    return start


def context_length(config: Any) -> int:
    names = ("max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len")
    return next((limit for name in names if (limit := getattr(config, name, None))), DEFAULT_CONTEXT)


def timestamp_settings(settings: Any) -> dict[str, int]:
    """Whisper's timestamps are the tokens after <|notimestamps|>."""
    latest = getattr(settings, "max_initial_timestamp_index", None)
    return {"firstToken": settings.no_timestamps_token_id + 1, **({} if latest is None else {"maxInitial": latest})}


def generation_settings(model: Any, inputs: dict[str, Tensor]) -> dict[str, Any]:
    """`inputs` are an example for the encoder, if there is one."""
    refuse_the_rest(model)
    settings = model.generation_config
    section: dict[str, Any] = {
        "contextLength": context_length(model.config.get_text_config(decoder=True)),
        "startTokens": start_tokens(model, inputs),
        "endTokens": listed(settings.eos_token_id),
        "temperature": (1 if settings.temperature is None else settings.temperature) if settings.do_sample else 0,
        # transformers' default, which also applies when a caller passes a temperature to a greedy model.
        "topK": 50,
        **{ours: value for name, ours in COPIED.items() if (value := getattr(settings, name, None)) is not None},
    }
    if settings.forced_eos_token_id is not None:
        section["forcedLastTokens"] = listed(settings.forced_eos_token_id)
    if biases := settings.sequence_bias:
        # JSON has no infinity, and a bias of minus infinity is a ban.
        by_tokens = biases if isinstance(biases, dict) else {tuple(tokens): bias for tokens, bias in biases}
        section["sequenceBias"] = [[tokens, max(min(bias, 1e30), -1e30)] for tokens, bias in by_tokens.items()]
    if model.config.model_type == "whisper" and getattr(settings, "return_timestamps", False):
        section["timestamps"] = timestamp_settings(settings)
    if model.config.model_type == "whisper" and "maxLength" in section:
        # Whisper's `generate` does not count the start tokens towards max_length.
        section["maxLength"] += len(section["startTokens"])
    return section
