"""What the transcriber needs to know of a Whisper, as transformers' pipeline runs it, and that pipeline's answer."""

import contextlib
import math
import struct
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from .archive import Archive, say
from .generation_settings import timestamp_settings

# The standard deviation of the noise that reveals a near tie. Rounding moves a float32 logit about a hundredth as far.
NOISE = 2e-3
# A model may babble for a long time about a sound that is not speech.
MAX_STEPS = 600


class Interrupted(Exception):
    """Leaves a pipeline's call early."""


def window_settings(pipeline: Any) -> dict[str, int]:
    """The pipeline has defaults of its own, such as 5 beams, so this watches what it passes on for the first window."""
    spy = mock.patch.object(transformers.GenerationMixin, "generate", side_effect=Interrupted)
    with spy as generate, contextlib.suppress(Interrupted):
        pipeline(torch.zeros(1000).numpy(), return_timestamps=True)
    given = generate.call_args.kwargs
    settings, beams = given["generation_config"], given["generation_config"].num_beams or 1
    if settings.max_new_tokens is not None:
        return {"beams": beams, "maxTokens": settings.max_new_tokens}
    # Older versions of transformers give the pipeline a generation config of its own.
    stated = getattr(pipeline, "generation_config", pipeline.model.generation_config).max_length
    return {"beams": beams, "maxLength": stated or settings.max_length - given["decoder_input_ids"].shape[1]}


def hum(length: int, rate: int) -> Tensor:
    """A gliding tone with harmonics, in bursts like syllables."""
    time = torch.arange(length, dtype=torch.float64) / rate
    phase = 2 * math.pi * (140 * time + 8 * torch.sin(3 * time))
    tone = sum(torch.sin(harmonic * phase) / harmonic for harmonic in range(1, 9))
    return (tone * torch.sin(7 * time).clamp(min=0) / 8).float() + torch.randn(length) / 300


def wav_file(samples: Tensor, rate: int) -> bytes:
    """In 32-bit floats, which Python's `wave` cannot write."""
    data = samples.numpy().astype("<f4").tobytes()
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, rate, 4 * rate, 4, 32)
    return (
        struct.pack("<4sI4s", b"RIFF", 36 + len(data), b"WAVE") + form + struct.pack("<4sI", b"data", len(data)) + data
    )


@contextlib.contextmanager
def noisy_logits(model: Any, scale: float) -> Iterator[None]:
    """Adds the same noise each time, multiplied by `scale`, and interrupts the model after MAX_STEPS steps."""
    source, steps = torch.Generator().manual_seed(0), iter(range(MAX_STEPS))

    def add_noise(_module: Any, _arguments: Any, logits: Tensor) -> Tensor:
        if next(steps, None) is None:
            raise Interrupted
        return logits + scale * torch.randn(logits.shape, generator=source)

    with model.get_output_embeddings().register_forward_hook(add_noise):
        yield


def sure_transcript(pipeline: Any, samples: Tensor, **options: Any) -> dict[str, str] | None:
    """The pipeline's answer, or None if it rests on a near tie.

    Noise favours one side of every decision, and the opposite noise the other. So one of the two overturns a near tie,
    whether that is between tokens, beams or languages.
    """

    def transcript(scale: float) -> dict[str, str]:
        with noisy_logits(pipeline.model, scale):
            answer = pipeline(samples.numpy(), return_timestamps=True, return_language=True, **options)
        language = next((chunk["language"] for chunk in answer["chunks"] if chunk["language"]), None)
        return {"text": answer["text"], **({"language": TO_LANGUAGE_CODE[language]} if language else {})}

    with contextlib.suppress(Interrupted):
        plain = transcript(0)
        if all(transcript(scale) == plain for scale in (NOISE, -NOISE)):
            return plain
    return None


def expect_transcript(archive: Archive, pipeline: Any) -> None:
    rate, window = pipeline.feature_extractor.sampling_rate, pipeline.feature_extractor.n_samples
    # In half precision, nearly every transcript has a token that rounding decides.
    for length in (window + window // 7, window // 7) if pipeline.model.dtype == torch.float32 else ():
        samples = hum(length, rate)
        # With the pipeline's 5 beams, this would take minutes.
        if transcript := sure_transcript(pipeline, samples, generate_kwargs={"num_beams": 1}):
            given = [wav_file(samples, rate), {"beams": 1}]
            archive.expect_task("transcribe", given, transcript, "transformers' pipeline")
            return
    say("Rounding could change this model's transcript of a test sound, so only its features and steps are compared.")


def add_transcription(archive: Archive, model: Any, extractor: Any, tokenizer: Any) -> None:
    settings = model.generation_config
    if tokenizer is None or model.config.model_type != "whisper" or not hasattr(settings, "no_timestamps_token_id"):
        say("The file cannot transcribe: that takes a Whisper with its tokenizer and a no_timestamps_token_id.")
        return
    say("Transcribing a test sound")
    parts = {"model": model, "tokenizer": tokenizer, "feature_extractor": extractor}
    pipeline = transformers.pipeline("automatic-speech-recognition", **parts, device="cpu")
    codes = {token[2:-2]: token_id for token, token_id in (getattr(settings, "lang_to_id", None) or {}).items()}
    archive.manifest["audio"]["transcription"] = {
        "languages": codes,
        "languageNames": {name: code for name, code in TO_LANGUAGE_CODE.items() if code in codes},
        "tasks": getattr(settings, "task_to_id", None) or {},
        "timestamps": timestamp_settings(settings),
        **window_settings(pipeline),
    }
    expect_transcript(archive, pipeline)
