"""What sentence-transformers does to a text before its tokenizer: prompts, and a chat template."""

import os
from typing import Any

from .archive import Archive
from .refusal import Refusal
from .tokens import SAMPLE_TEXTS

# These make `encode_query` and `encode_document` differ from `encode` by more than a prompt.
BY_TASK = ("query_length", "document_length", "query_expansion")
# A prompt's last token and a text's first may be split in another way when they meet.
SEAM_TOKENS = 2


def refuse_the_rest(reader: Any) -> None:
    given = [name for name in BY_TASK if getattr(reader, name, None) is not None]
    for part, settings in reader.processing_kwargs.items():
        is_padded = settings.get("padding") == "max_length"
        for name in settings:
            is_variable = part == "chat_template" and name not in ("padding", "truncation", "max_length")
            if not is_variable and not (part == "text" and is_padded and name in ("padding", "max_length")):
                given.append(f"processing_kwargs.{part}.{name}")
    if given:
        fix = "Remove it from a copy of the model's folder, if you can do without it."
        raise Refusal(f"sentence_bert_config.json sets {given[0]}, which the file would not apply. {fix}")


def add_prompting(archive: Archive, model: Any, takes_pairs: bool) -> None:
    reader = model[0]
    refuse_the_rest(reader)
    limit = archive.manifest["text"]["maxLength"]
    default = model.prompts.get(model.default_prompt_name)

    def given(text: str) -> Any:
        return (SAMPLE_TEXTS[0], text) if takes_pairs else text

    def features(text: str, prompt: str | None = default) -> Any:
        return model.preprocess([given(text)], prompt=prompt)

    def ids(text: str, prompt: str | None = default) -> list[int]:
        return list(features(text, prompt)["input_ids"][0].tolist())

    prompts = {
        name: {"text": text or "", "tokens": features("a", text).get("prompt_length", 0)}
        for name, text in model.prompts.items()
    }
    section: dict[str, Any] = {"prompts": prompts, "defaultPrompt": model.default_prompt_name}
    if "message" in reader.modality_config:
        variables = {"add_generation_prompt": False, **reader.processing_kwargs.get("chat_template", {})}
        variables.pop("restore_suffix", None)
        # sentence-transformers puts the template's last tokens back on a text that it has cut.
        ends = [ids(f"{word} " * (limit or 1) + word)[::-1] for word in ("a", "7")]
        suffix = list(os.path.commonprefix(ends))[::-1]
        has_parts = reader.input_formatter.message_format != "flat"
        section["chat"] = {"variables": variables, "hasParts": has_parts, "suffix": suffix}
    archive.manifest["prompting"] = section

    if reader.processing_kwargs.get("text"):
        # The graph pads these texts, so the ids that go into it are the tokenizer's own.
        return
    longest = max(len(ids("a", text)) for text in [None, *model.prompts.values()])
    added = longest - len(reader.tokenizer("a")["input_ids"])
    if added > 0 and not takes_pairs:
        archive.manifest["text"]["promptRoom"] = added + SEAM_TOKENS
    for text in ["", f" {SAMPLE_TEXTS[0]}\n", " ".join(map(str, range(limit or 1)))]:
        archive.expect_task("tokens", [given(text)], ",".join(map(str, ids(text))), "sentence-transformers")
