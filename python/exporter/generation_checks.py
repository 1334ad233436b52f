"""What transformers' own `generate` answers, for Node to compare the exported file with."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .tokens import made_up_ids

NEW_TOKENS = 6
ALTERNATIVES = 20
# A longer prompt would take minutes on a large model.
MAX_PROMPT = 512
Inputs = dict[str, Tensor]


def prompt_lengths(settings: dict[str, Any]) -> list[int]:
    lengths = [1, 5, 40]
    if "unscaledLength" in settings:
        # One answer crosses the length at which the rotary embedding changes, and one prompt does.
        lengths += [settings["unscaledLength"] + offset for offset in (-3, 11)]
    longest = settings["contextLength"] - NEW_TOKENS - len(settings["startTokens"])
    return sorted({min(length, longest) for length in lengths if 0 < length <= MAX_PROMPT})


class Reference:
    """Generates with the model's own settings, but for its sampling, whose random numbers cannot be compared."""

    def __init__(self, model: Any, settings: dict[str, Any], prompt: list[int], inputs: Inputs) -> None:
        self.model, self.prompt, self.inputs = model, prompt, inputs
        self.start = len(prompt) or len(settings["startTokens"])
        self.end_tokens = settings["endTokens"]
        # The generator does not yield the token that an encoder-decoder is forced to begin with.
        self.hidden = int(not prompt and self.start == 1 and "forcedFirstToken" in settings)

    def generate(self, **options: Any) -> Any:
        given = {
            name: each.to(self.model.dtype) if each.is_floating_point() else each for name, each in self.inputs.items()
        }
        if self.prompt:
            given = {"input_ids": torch.tensor([self.prompt]), "attention_mask": torch.ones(1, len(self.prompt)).long()}
            # Dynamic RoPE remembers the longest text so far, until a short one resets it.
            self.model(given["input_ids"][:, :1])
        outputs = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
        if self.model.config.model_type == "whisper":
            # After a pair of timestamps, Whisper's `generate` would start over from that place of the recording.
            options["force_unique_generate_call"] = True
        return self.model.generate(**given, max_new_tokens=NEW_TOKENS, do_sample=False, **outputs, **options)

    def answer(self, sequence: Tensor) -> list[int]:
        tokens = sequence[self.start :].tolist()
        end = next((index for index, token in enumerate(tokens) if token in self.end_tokens), len(tokens))
        return tokens[self.hidden : end]

    def check(self, options: dict[str, Any], **expected: Any) -> dict[str, Any]:
        options = {"maxTokens": NEW_TOKENS, "temperature": 0, **options}
        return {"prompt": self.prompt, "inputs": self.inputs or None, "options": options, **expected}

    def greedy(self, runs_to_limit: bool) -> dict[str, Any]:
        output = self.generate(
            num_beams=1, num_return_sequences=1, **({"min_new_tokens": NEW_TOKENS} if runs_to_limit else {})
        )
        logits = torch.cat(output.logits[self.hidden :] or output.logits).float()
        best = torch.cat(output.scores[self.hidden :] or output.scores).topk(2).values
        likeliest = logits.log_softmax(-1).clamp(min=-1e4).topk(min(ALTERNATIVES, logits.shape[1]))
        steps = [
            {"margin": min(first - second, 1e4), "ids": ids, "logprobs": logprobs}
            for (first, second), ids, logprobs in zip(
                best.tolist(), likeliest.indices.tolist(), likeliest.values.tolist()
            )
        ]
        options = {"beams": 1, "logprobs": ALTERNATIVES, **({"minTokens": NEW_TOKENS} if runs_to_limit else {})}
        largest = logits.amax(-1).abs().max().item()
        return self.check(options, tokens=self.answer(output.sequences[0]), steps=steps, largestLogit=largest)

    def beam_search(self, beams: int) -> dict[str, Any]:
        output = self.generate(num_return_sequences=beams)
        scored = zip(output.sequences, output.sequences_scores.tolist())
        return self.check({}, hypotheses=[{"tokens": self.answer(each), "score": score} for each, score in scored])


def generation_checks(model: Any, settings: dict[str, Any], encoder_inputs: Callable[[int], Inputs]) -> list[Any]:
    checks = []
    for index, length in enumerate(prompt_lengths(settings)):
        prompt = [] if model.config.is_encoder_decoder else made_up_ids(model.config, length).tolist()
        reference = Reference(model, settings, prompt, encoder_inputs(length + 1))
        # A model may end its answer to a made-up prompt at once, which would leave nothing to compare.
        checks.append(reference.greedy(runs_to_limit=index > 0))
        # In half precision, rounding decides which beams survive.
        if settings.get("beams", 1) > 1 and model.dtype == torch.float32:
            checks.append(reference.beam_search(settings["beams"]))
    return checks
