"""What transformers' `generate` answers for pretrained models: greedily, and under their own settings."""

import io
import subprocess
import wave
from typing import Any

import torch
import transformers

from models.real._shared import OUTPUT
from models.support import write_answers

NEW_TOKENS = 32
STORY = "The ferry left at dawn, and the town behind it grew small. "
TEXTS = [
    "The",
    "Once upon a time",
    "def fibonacci(n):",
    "Café au lait, 東京 and 🙂 are",
    "The capital of France is",
    *(STORY * count for count in (2, 6, 14)),
]
ARTICLE = (
    "The village's shared garden had its best season in ten years, its keepers said on Monday. A wet spring and a warm "
    "July gave early crops of beans and squash, and the tomatoes did very well. Forty families rent plots there, and "
    "twelve more are waiting for one. The council has offered a second field by the river, but it floods most winters, "
    "and the keepers want drains dug first. A decision is expected in October. Until then, spare vegetables will go to "
    "the school kitchen, which has cut its food bill by a fifth since the arrangement began."
)
RATE = 16_000
SPEECHES = [
    ("en", "Hello."),
    ("en-us", "The weather is cold today."),
    ("en", STORY),
    ("en-us", STORY * 3),
    ("en", "One, two, three, four, five."),
    ("de", "Guten Morgen, wie geht es dir heute?"),
    ("es", "Buenos días, me gusta mucho la música."),
    ("fr", "Bonjour, je voudrais un café."),
]


def spoken(voice: str, text: str) -> torch.Tensor:
    """By espeak-ng, which must be on PATH."""
    sound = subprocess.run(["espeak-ng", "--stdout", "-v", voice, text], capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(sound)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(len(sound))), dtype=torch.int16) / 32768
        scale = RATE / file.getframerate()
    return torch.nn.functional.interpolate(samples[None, None], scale_factor=scale, mode="linear")[0, 0]


def greedy(model: Any, tokenizer: Any, inputs: Any, skipped: int) -> dict[str, Any]:
    options = {"do_sample": False, "max_new_tokens": NEW_TOKENS, "return_dict_in_generate": True}
    tokens = model.generate(**inputs, **options).sequences[0, skipped:].tolist()
    tokens = [token for token in tokens if token != model.generation_config.eos_token_id]
    return {"tokens": tokens, "text": tokenizer.decode(tokens, skip_special_tokens=True)}


def decoder(name: str, prompts: list[Any]) -> list[dict[str, Any]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def case(prompt: Any) -> dict[str, Any]:
        if isinstance(prompt, str):
            inputs = tokenizer(prompt, return_tensors="pt")
        else:
            inputs = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")
        return {"prompt": prompt, **greedy(model, tokenizer, inputs, inputs["input_ids"].shape[1])}

    return [case(prompt) for prompt in prompts]


def translator(name: str) -> list[dict[str, Any]]:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [f"translate English to German: {text}" for text in TEXTS[:6]] + [f"summarize: {t}" for t in TEXTS[6:]]
    return [{"prompt": each, **greedy(model, tokenizer, tokenizer(each, return_tensors="pt"), 1)} for each in prompts]


def own_settings(name: str, kind: Any, prompts: list[Any]) -> list[dict[str, Any]]:
    """With nothing passed to `generate` but a length, and only where the model states none."""
    model = kind.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    limit = None if model.generation_config.max_length else 2 * NEW_TOKENS

    def case(prompt: Any) -> dict[str, Any]:
        if isinstance(prompt, str):
            inputs = tokenizer(prompt, return_tensors="pt")
        else:
            inputs = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")
        output = model.generate(**inputs, **({"max_new_tokens": limit} if limit else {}))[0]
        tokens = output if model.config.is_encoder_decoder else output[inputs["input_ids"].shape[1] :]
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        return {"prompt": prompt, "maxTokens": limit, "text": text}

    return [case(prompt) for prompt in prompts]


def listener(name: str) -> list[dict[str, Any]]:
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)

    def case(audio: torch.Tensor) -> dict[str, Any]:
        inputs = processor(audio.numpy(), sampling_rate=RATE, return_tensors="pt")
        # The start token, the language, the task, and the one that asks for no timestamps.
        return {"audio": audio[None], **greedy(model, processor.tokenizer, inputs, 4)}

    return [case(spoken(voice, text)) for voice, text in SPEECHES]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    chats = [[{"role": "user", "content": text}] for text in ("Name three colours.", f"Sum this up: {STORY * 3}")]
    seq2seq, causal = transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForCausalLM
    answers = {
        "distilgpt2": decoder("distilbert/distilgpt2", TEXTS),
        "smollm2": decoder("HuggingFaceTB/SmolLM2-135M-Instruct", [*TEXTS[:4], *chats, *TEXTS[6:]]),
        "t5": translator("google-t5/t5-small"),
        "whisper": listener("openai/whisper-tiny"),
        "facebook/bart-large-cnn": own_settings("facebook/bart-large-cnn", seq2seq, [ARTICLE, ARTICLE[:330]]),
        "google-t5/t5-small": own_settings("google-t5/t5-small", seq2seq, [f"summarize: {ARTICLE}"]),
        "HuggingFaceTB/SmolLM2-135M-Instruct": own_settings("HuggingFaceTB/SmolLM2-135M-Instruct", causal, chats),
    }
    write_answers(OUTPUT / "generation", answers)
