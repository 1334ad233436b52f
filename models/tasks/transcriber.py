"""Tiny Whispers with random weights, saved by the package's own exporter, and what transformers' pipeline answers."""

from typing import Any

import torch
import transformers
from torch import Tensor

from models._export import export_folder, saved
from models.support import write_answers
from models.tasks._transcripts import transcript_of
from python.exporter.transcription import sure_transcript

RATE, WINDOW_SECONDS, STEPS_PER_SECOND = 16_000, 2, 50
LETTERS = "Ġabcdefghijklmnopqrstuvw"
LANGUAGES = ["<|en|>", "<|de|>", "<|fr|>"]
TASKS = ["<|translate|>", "<|transcribe|>"]
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", *LANGUAGES, *TASKS, "<|startofprev|>", "<|notimestamps|>"]
IDS = {token: index for index, token in enumerate([*LETTERS, *SPECIAL])}
END, START, NO_TIMESTAMPS = IDS["<|endoftext|>"], IDS["<|startoftranscript|>"], IDS["<|notimestamps|>"]
MULTILINGUAL = {
    "is_multilingual": True,
    "lang_to_id": {token: IDS[token] for token in LANGUAGES},
    "task_to_id": {token[2:-2]: IDS[token] for token in TASKS},
}


def sound(length: int, seed: int) -> Tensor:
    """Tones whose pitch and loudness jump every 4,000 samples. test/tasks/sound.ts makes the same."""
    index = torch.arange(length, dtype=torch.float64)
    note = (index // 4000 + seed) ** 2
    return (torch.sin(index * (0.05 + note % 23 / 9)) * 0.5 ** (1 + note % 7)).float()


def make_processor() -> Any:
    vocabulary = {token: IDS[token] for token in [*LETTERS, SPECIAL[0]]}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL[1:]})
    assert tokenizer.convert_tokens_to_ids(SPECIAL) == [IDS[token] for token in SPECIAL]
    extractor = transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=WINDOW_SECONDS)
    return transformers.WhisperProcessor(extractor, tokenizer)


def make_model(**settings: Any) -> Any:
    positions = WINDOW_SECONDS * STEPS_PER_SECOND
    tokens = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END, "decoder_start_token_id": START}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.WhisperConfig(
        vocab_size=len(IDS) + positions + 1,
        num_mel_bins=8,
        d_model=16,
        max_source_positions=positions,
        max_target_positions=32,
        init_std=0.5,
        tie_word_embeddings=False,
        begin_suppress_tokens=None,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        **tokens,
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    # Otherwise the many timestamps would always outweigh the text.
    model.proj_out.weight[: NO_TIMESTAMPS + 1] *= 1.6
    model.generation_config = transformers.GenerationConfig(
        **tokens,
        no_timestamps_token_id=NO_TIMESTAMPS,
        begin_suppress_tokens=[0, END],
        suppress_tokens=[1, *range(START, NO_TIMESTAMPS)],
        **settings,
    )
    return model


def cases(name: str, model: Any, calls: list[tuple[int, dict[str, Any]]]) -> list[dict[str, Any]]:
    """For each length and options, the first sound whose transcript rests on no near tie."""
    processor = make_processor()
    with saved(name, model, processor) as folder:
        export_folder(folder, "tasks")
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    made: list[dict[str, Any]] = []
    for length, options in calls:
        given = {"num_beams" if key == "beams" else key: value for key, value in options.items()}
        pipeline = transformers.pipeline("automatic-speech-recognition", model, **parts, generate_kwargs=given)
        seed = next(seed for seed in range(len(made), 40) if sure_transcript(pipeline, sound(length, seed)))
        transcript = transcript_of(pipeline, sound(length, seed).numpy())
        made.append({"length": length, "seed": seed, "options": options, "transcript": transcript})
    return made


def features(length: int, starts: list[int]) -> dict[str, Any]:
    """Some frames of the spectrogram of a whole recording, whose first half is far quieter than its second."""
    samples = sound(length, 0) * torch.where(torch.arange(length) < length // 2, 2**-10, 1)
    options = {"truncation": False, "padding": "longest", "return_tensors": "pt"}
    whole = make_processor().feature_extractor(samples.numpy(), sampling_rate=RATE, **options).input_features[0]
    parts = [{"start": start, "values": whole[:, start : start + 12]} for start in starts]
    return {"length": length, "frames": whole.shape[1], "parts": parts}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    window = WINDOW_SECONDS * RATE
    forced = [[1, None], [2, IDS["<|transcribe|>"]]]
    usual = make_model(**MULTILINGUAL, forced_decoder_ids=forced, max_length=32, max_initial_timestamp_index=10)
    own = make_model(
        **MULTILINGUAL, language="french", task="translate", num_beams=2, max_length=12, return_timestamps=True
    )
    # This lets a special token follow a segment's end, after which the timestamps no longer come in pairs.
    own.generation_config.suppress_tokens = None
    english = make_model(is_multilingual=False, max_new_tokens=20, do_sample=True, temperature=2.0)
    options: list[dict[str, Any]] = [{"language": "de"}, {"language": "French", "task": "translate"}, {"beams": 1}]
    lengths = (300, 20_000, window, window + 1, 100_123)
    plain: list[tuple[int, dict[str, Any]]] = [(length, {}) for length in lengths] + [
        (80_000, each) for each in [*options, {"task": "translate"}]
    ]
    inputs = make_processor()(sound(window, 0).numpy(), sampling_rate=RATE, return_tensors="pt")
    answers = {
        "whisper": cases("whisper", usual, [*plain, (21 * window + 77, {"beams": 1})]),
        "whisper_own": cases("whisper_own", own, [(150_000, {}), (50_000, {"language": "en"})]),
        "whisper_english": cases("whisper_english", english, [(70_000, {})]),
        "generated": {
            name: model.generate(**inputs, force_unique_generate_call=True)[0].tolist()
            for name, model in (("whisper", usual), ("whisper_own", own))
        },
        "features": [features(window + 4321, [0, 188, 215]), features(22 * window, [0, 188, 2134, 4388])],
    }
    write_answers("tasks/transcriber", answers)
