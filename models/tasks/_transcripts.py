"""What transformers answers for a recording, in the form of the transcriber's result."""

from typing import Any
from unittest import mock

from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE


def segment_of(segment: dict[str, Any], pipeline: Any) -> dict[str, Any]:
    """Leaves out a time that `generate` filled in, and did not take from the segment's own timestamp."""
    first_timestamp = pipeline.model.generation_config.no_timestamps_token_id + 1
    in_window = segment["result"] >= first_timestamp
    has_pair = (in_window[1:] & in_window[:-1]).any()
    known = {"start": has_pair, "end": segment["tokens"][-1] >= first_timestamp}
    times = {name: round(float(segment[name]), 2) for name, is_known in known.items() if is_known}
    return {**times, "text": pipeline.tokenizer.decode(segment["tokens"], skip_special_tokens=True)}


def transcript_of(pipeline: Any, sound: Any, **options: Any) -> dict[str, Any]:
    """`chunks` are the pipeline's. `segments` are those of the `generate` that it calls, which knows where it read."""
    generate, outputs = pipeline.model.generate, []

    def keep(**arguments: Any) -> Any:
        outputs.append(generate(**arguments))
        return outputs[-1]

    with mock.patch.object(pipeline.model, "generate", keep):
        answer = pipeline(sound, return_timestamps=True, return_language=True, **options)
    names = [chunk["language"] for chunk in answer["chunks"] if chunk["language"]]
    segments = [segment_of(each, pipeline) for each in outputs[0]["segments"][0] if len(each["tokens"]) > 1]
    chunks = [dict(zip(("start", "end"), each["timestamp"]), text=each["text"]) for each in answer["chunks"]]
    language = TO_LANGUAGE_CODE[names[0]] if names else "en"
    return {"text": answer["text"], "language": language, "segments": segments, "chunks": chunks}
