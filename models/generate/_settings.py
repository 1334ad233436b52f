"""What transformers answers under each setting of generation_config.json that the generator applies."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from models.generate._shared import END, sure_answers
from python.exporter.generation_settings import generation_settings

# With many end tokens, answers end at many lengths, so the rules about ends and lengths decide something.
ENDS = {"eos_token_id": [END, *range(280, 300)]}
LIKELY = [[[token], 5.0] for token in (7, 8, 9)]
LLAMA_SETTINGS: list[dict[str, Any]] = [
    {"repetition_penalty": 1.5},
    {"repetition_penalty": 0.6},
    {"repetition_penalty": 0.5, "no_repeat_ngram_size": 2},
    {"no_repeat_ngram_size": 1},
    {"encoder_repetition_penalty": 2.0, "encoder_no_repeat_ngram_size": 2},
    {"sequence_bias": [[[7], 9.0], [[7, 12], 4.0], [[12, 7, 30], 20.0]], "bad_words_ids": [[7, 7], [END]]},
    {"sequence_bias": LIKELY, "suppress_tokens": [7], "begin_suppress_tokens": [8, 9]},
    {**ENDS, "min_new_tokens": 12},
    {**ENDS, "min_length": 25, "max_length": 40, "max_new_tokens": None},
    {"exponential_decay_length_penalty": (4, 1.6)},
    {"forced_bos_token_id": 5, "forced_eos_token_id": END},
    {"num_beams": 2},
    {"num_beams": 3, "length_penalty": 2.0, "min_new_tokens": 5},
    *(
        {**ENDS, "num_beams": 4, "length_penalty": penalty, "early_stopping": stopping}
        for penalty in (-0.5, 1.0, 2.0)
        for stopping in (False, True, "never")
    ),
    {"num_beams": 3, "repetition_penalty": 1.3, "sequence_bias": LIKELY, "renormalize_logits": True},
]
BART_SETTINGS: list[dict[str, Any]] = [
    # Those of bart-large-cnn, with shorter lengths.
    {
        **{"num_beams": 4, "length_penalty": 2.0, "early_stopping": True, "no_repeat_ngram_size": 3},
        **{"forced_bos_token_id": 5, "forced_eos_token_id": END},
        **{"min_length": 8, "max_length": 20, "max_new_tokens": None},
    },
    {"forced_bos_token_id": 5, "begin_suppress_tokens": list(range(3, 200))},
    {"encoder_repetition_penalty": 3.0, "encoder_no_repeat_ngram_size": 2},
]
SAMPLING_SETTINGS: list[dict[str, Any]] = [
    {"temperature": 3.0},
    {"temperature": 1.0, "top_k": 0},
    {"temperature": 0.5, "top_k": 0},
    {"temperature": 2.0, "top_k": 5},
    {"top_k": 0, "top_p": 0.6},
    {"temperature": 1.5, "top_k": 20, "top_p": 0.7},
    {"temperature": 1.5, "top_k": 0, "min_p": 0.2},
    {"top_k": 0, "typical_p": 0.4},
    {"top_k": 0, "epsilon_cutoff": 0.02},
    {"top_k": 0, "eta_cutoff": 0.3},
    {"top_k": 0, "top_h": 0.5},
]


@contextmanager
def configured(model: Any, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the manifest's section that the exporter writes for these settings."""
    before = copy.deepcopy(model.generation_config)
    model.generation_config.update(**settings)
    yield generation_settings(model, {"input_ids": torch.tensor([[3, 4]])})
    model.generation_config = before


def under_settings(model: Any, listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    found = []
    for settings in listed:
        with configured(model, {"max_new_tokens": 24, **settings}) as section:
            found.append({"settings": settings, "section": section, "cases": sure_answers(model, (1, 4, 20), 280)})
    return found


def drawn_shares(model: Any, prompt: list[int]) -> list[dict[str, Any]]:
    """The probabilities with which `generate` draws the first token."""
    found = []
    for settings in SAMPLING_SETTINGS:
        with configured(model, {"do_sample": True, **settings}) as section:
            output = model.generate(
                torch.tensor([prompt]), max_new_tokens=1, output_scores=True, return_dict_in_generate=True
            )
        shares = [round(share, 8) or float(share > 0) * 1e-8 for share in output.scores[0][0].softmax(-1).tolist()]
        found.append({"prompt": prompt, "settings": settings, "section": section, "shares": shares})
    return found
