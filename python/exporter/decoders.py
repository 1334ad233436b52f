"""Text generation, alone or after an encoder. Expected values come from the model's own unpadded, uncached calls."""

from typing import Any

import torch
import transformers
from torch import Tensor

from .archive import ANY, Archive, say
from .generation_settings import generation_settings
from .refusal import Refusal
from .source import Source
from .speech import add_features
from .step import Encode, Step, cache_keyword, empty_cache, require_plain_cache, share_heads_in_place, tensors_of
from .tokens import add_tokenizer, length_limit, made_up_ids, padded_text

COMPARED_TOKENS = 6
Inputs = dict[str, Tensor]


def stack_padded(rows: list[Tensor], axis: int, on_left: bool = True) -> Tensor:
    longest = max(row.shape[axis] for row in rows)

    def padded(row: Tensor) -> Tensor:
        missing = longest - row.shape[axis]
        sides = [missing, 0] if on_left else [0, missing]
        return torch.nn.functional.pad(row, [0, 0] * (row.dim() - 1 - axis) + sides)

    return torch.cat([padded(row) for row in rows])


class Decoder:
    def __init__(self, model: Any, hears: bool = False) -> None:
        self.model = model
        self.hears = hears
        self.has_encoder = model.config.is_encoder_decoder

    def encoder_inputs(self, lengths: list[int]) -> Inputs:
        config = self.model.config
        if not self.hears:
            return padded_text(config, lengths) if self.has_encoder else {}
        if not hasattr(config, "num_mel_bins"):
            raise Refusal("Export knows speech models that read a spectrogram of fixed size, as Whisper does.")
        # The encoder's convolutions halve the frames.
        return {"input_features": torch.randn(len(lengths), config.num_mel_bins, 2 * config.max_source_positions) / 2}

    def in_dtype(self, inputs: Inputs) -> Inputs:
        return {name: each.to(self.model.dtype) if each.is_floating_point() else each for name, each in inputs.items()}

    def row(self, length: int, new: int) -> tuple[dict[str, Any], Inputs, Tensor]:
        """A step of the last `new` of `length` tokens: its request, its encoder's inputs, and the right logits."""
        tokens = made_up_ids(self.model.config, 1, length)
        inputs = self.encoder_inputs([length + 2])
        past = empty_cache(self.model)
        whole = {"decoder_input_ids" if self.has_encoder else "input_ids": tokens, cache_keyword(self.model): past}
        logits = self.model(**whole, **self.in_dtype(inputs), use_cache=True).logits[:, -1].float()
        cache = [each.clone() for each in tensors_of(past.self_attention_cache if self.has_encoder else past)]
        if not cache:
            raise Refusal("This model keeps no keys and values, so export cannot make a step of it.")
        for each in cache:
            each[:, :, -new:] = 0
        positions = torch.arange(length - new, length)[None]
        request = {"tokens": tokens[:, -new:], "positions": positions, "mask": torch.ones_like(tokens), "cache": cache}
        return request, inputs, logits

    def batch(self, lengths: list[int], new: int) -> tuple[dict[str, Any], Inputs, Tensor]:
        requests, inputs, logits = zip(*(self.row(length, new) for length in lengths))
        request: dict[str, Any] = {
            name: stack_padded([each[name] for each in requests], 1) for name in ("tokens", "positions", "mask")
        }
        request["cache"] = [stack_padded(list(layer), 2) for layer in zip(*(each["cache"] for each in requests))]
        joined = {name: stack_padded([each[name] for each in inputs], 1, on_left=False) for name in inputs[0]}
        return request, joined, torch.cat(logits)

    def with_memory(self, request: dict[str, Any], inputs: Inputs) -> dict[str, Any]:
        return {**request, **Encode(self.model)(**inputs)} if inputs else request

    def takes_padding(self) -> bool:
        """A model that counts positions by itself, as BART does, counts the padding too."""
        request, inputs, expected = self.batch([9, 4], 1)
        errors = (Step(self.model)(**self.with_memory(request, inputs)) - expected).abs().amax(1)
        # The first row has no padding, so it shows what rounding alone does.
        return bool(errors[1] <= 10 * errors[0] + 1e-4 * expected.abs().max())

    def generation(self, length: int, start_length: int) -> dict[str, Any]:
        inputs = self.encoder_inputs([length])
        prompt = [] if self.has_encoder else made_up_ids(self.model.config, length).tolist()
        given = self.in_dtype(inputs) or {"input_ids": torch.tensor([prompt]), "attention_mask": torch.ones(1, length)}
        settings = self.model.generation_config
        # transformers counts a forced token as generated, and we as a start token.
        forced = int(self.has_encoder and settings.forced_bos_token_id is not None)
        options = {"do_sample": False, "output_scores": True, "return_dict_in_generate": True}
        output = self.model.generate(**given, max_new_tokens=COMPARED_TOKENS + forced, **options)
        tokens = output.sequences[0, start_length if self.has_encoder else length :].tolist()
        best = torch.cat(output.scores[forced:]).topk(2).values
        margins = ((best[:, 0] - best[:, 1]) / best.abs().amax(1).clamp(min=1)).clamp(max=1).tolist()
        return {"prompt": prompt, "inputs": inputs or None, "tokens": tokens, "margins": margins}


def add_decoder(archive: Archive, source: Source, decoder: Decoder) -> None:
    model = decoder.model
    require_plain_cache(model)
    settings = generation_settings(model)
    settings["sharesSteps"] = decoder.takes_padding()
    if not settings["sharesSteps"]:
        say("Padding changes this model's answers, so callers will take turns and not share steps.")
    archive.record["generation"] = settings

    long = min(settings["contextLength"] - COMPARED_TOKENS, 40)
    for lengths, new in (([1], 1), ([6], 6), ([long], 11), ([12, 1, 5] if settings["sharesSteps"] else [12, 12], 1)):
        request, inputs, logits = decoder.batch(lengths, new)
        archive.expect("forward", request, logits, encoded=inputs or None)
    archive.checks["generations"] = [decoder.generation(length, len(settings["startTokens"])) for length in (2, 5, 17)]
    if decoder.has_encoder:
        inputs = decoder.encoder_inputs([7, 4])
        axes = {0: ANY} if decoder.hears else {0: ANY, 1: ANY}
        archive.add("encode", Encode(model), inputs, dict.fromkeys(inputs, axes))

    example = decoder.with_memory(*decoder.batch([8, 6], 3)[:2])
    shapes = {
        name: [{0: ANY, 2: ANY}] * len(each) if isinstance(each, list) else {0: ANY, 1: ANY}
        for name, each in example.items()
    }
    share_heads_in_place(True)
    archive.add("forward", Step(model), example, shapes)
    share_heads_in_place(False)
    tokenizer = source.tokenizer()
    add_tokenizer(archive, tokenizer, length_limit(model, tokenizer) if decoder.has_encoder else None)


def text_generation(archive: Archive, source: Source) -> None:
    if source.config.is_encoder_decoder:
        raise Refusal(f"{source.name} has an encoder. Use --task text2text-generation or automatic-speech-recognition.")
    add_decoder(archive, source, Decoder(source.model(transformers.AutoModelForCausalLM)))


def text_to_text(archive: Archive, source: Source) -> None:
    add_decoder(archive, source, Decoder(source.model(transformers.AutoModelForSeq2SeqLM)))


def speech_to_text(archive: Archive, source: Source) -> None:
    add_decoder(archive, source, Decoder(source.model(transformers.AutoModelForSpeechSeq2Seq), hears=True))
    add_features(archive, source)
