"""A model's generation_config.json, as the `generation` part of the record."""

from typing import Any

from .archive import say

# What transformers would apply and the generator does not, with the value that turns each off.
NOT_APPLIED = {
    "num_beams": 1,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "min_p": 0,
    "typical_p": 1.0,
    "forced_eos_token_id": None,
    "bad_words_ids": None,
}
# For a model with relative positions that states no limit.
DEFAULT_CONTEXT = 2048


def listed(tokens: int | list[int] | None) -> list[int]:
    return [] if tokens is None else [tokens] if isinstance(tokens, int) else list(tokens)


def start_of(model: Any) -> list[int | list[int]]:
    """What a decoder reads first. A list is a choice, which the model makes: so Whisper finds the language."""
    settings = model.generation_config
    if not model.config.is_encoder_decoder:
        return [*listed(settings.bos_token_id)]
    first = settings.bos_token_id if settings.decoder_start_token_id is None else settings.decoder_start_token_id
    start: list[int | list[int]] = [*listed(first), *listed(settings.forced_bos_token_id)]
    if languages := getattr(settings, "lang_to_id", None):
        start += [sorted(languages.values()), settings.task_to_id["transcribe"]]
    return [*start, *listed(getattr(settings, "no_timestamps_token_id", None))]


def context_of(config: Any) -> int:
    names = ("max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len")
    return next((limit for name in names if (limit := getattr(config, name, None))), DEFAULT_CONTEXT)


def generation_settings(model: Any) -> dict[str, Any]:
    """Also turns off, in the model, what is not applied, so that its `generate` can be compared with ours."""
    settings = model.generation_config
    ignored = [name for name, off in NOT_APPLIED.items() if getattr(settings, name, None) not in (None, off)]
    if ignored:
        say(f"The generator does not apply {', '.join(ignored)}, which the model's generation_config.json sets.")
    for name in ignored:
        setattr(settings, name, None)
    samples = bool(settings.do_sample)
    return {
        "contextLength": context_of(model.config.get_text_config(decoder=True)),
        "startTokens": start_of(model),
        "endTokens": listed(settings.eos_token_id),
        "bannedTokens": listed(settings.suppress_tokens),
        "bannedFirstTokens": listed(settings.begin_suppress_tokens),
        "temperature": (1 if settings.temperature is None else settings.temperature) if samples else 0,
        "topK": (50 if settings.top_k is None else settings.top_k) if samples else 0,
        "topP": (1 if settings.top_p is None else settings.top_p) if samples else 1,
    }
