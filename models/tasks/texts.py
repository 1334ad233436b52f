"""Tiny text models with random weights, and what sentence-transformers and transformers' pipelines answer."""

import json
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

from models._export import export_folder, saved
from models.generate.tiny import make_tokenizer
from models.support import MODELS, write_answers
from models.tasks._texts import LONG, MAX_LENGTH, SIZES, TEXTS, bert_config, word_pieces

PROMPTS = {"query": "find this: ", "document": "the "}
DECODER = {**SIZES, "vocab_size": 303, "num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.3}
# It trims its content, so the prompt and the template cannot be stored as a fixed prefix and suffix.
TEMPLATE = "{% for each in messages %}<s>{{ each.role[0] }}:{{ each.content | trim }}</s>{% endfor %}<s>="
QUERY = "the red cat?"
checks: dict[str, Any] = {}


def byte_level(template: str | None) -> Any:
    tokenizer = make_tokenizer(marks_texts=False)
    tokenizer.chat_template, tokenizer.model_max_length = template, MAX_LENGTH
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    return tokenizer


def embedder(name: str, network: Any, tokenizer: Any, modules: list[Any], **options: Any) -> dict[str, Any]:
    with saved(name, network, tokenizer) as folder:
        SentenceTransformer(modules=[Transformer(str(folder)), *modules], **options).save(str(folder))
        checks[name] = export_folder(folder, "tasks")
        model = SentenceTransformer(str(folder))

    def encode(**settings: Any) -> list[torch.Tensor]:
        return [model.encode(text, convert_to_tensor=True, **settings) for text in [*TEXTS, LONG]]

    by_prompt = {prompt: encode(prompt_name=prompt) for prompt in options.get("prompts", {})}
    return {"plain": encode(), "prompts": by_prompt, "three": encode(truncate_dim=3)}


def embedders() -> dict[str, Any]:
    def bert() -> Any:
        return transformers.BertModel(bert_config())

    skipping = [Pooling(16, ("mean", "weightedmean", "cls", "max"), include_prompt=False), Normalize()]
    dense = [Dense(16, 16, module_input_name="token_embeddings"), Pooling(16, "mean"), Dense(16, 8, use_residual=True)]
    qwen = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**DECODER, tie_word_embeddings=True))
    layers = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "sliding_window": 8}
    gemma = transformers.Gemma3TextConfig(**{**DECODER, **layers}, use_bidirectional_attention=True)
    made: list[tuple[Any, ...]] = [
        ("prompted", bert(), word_pieces(), skipping, {"prompts": PROMPTS, "default_prompt_name": "query"}),
        ("dense", bert(), word_pieces(truncation_side="left"), dense, {"truncate_dim": 5}),
        ("chat", qwen.model, byte_level(TEMPLATE), [Pooling(16, "lasttoken")], {"prompts": PROMPTS}),
        ("gemma", transformers.Gemma3TextModel(gemma), make_tokenizer(True), [Pooling(16, "mean")], {}),
    ]
    return {name: embedder(name, *parts, **options) for name, *parts, options in made}


def reranker(name: str, network: Any, tokenizer: Any, **options: Any) -> list[float]:
    with saved(name, network, tokenizer) as folder:
        if options:
            CrossEncoder(str(folder), **options).save(str(folder))
        checks[name] = export_folder(folder, "tasks")
        model = CrossEncoder(str(folder))
    return [model.predict([(QUERY, text)]).item() for text in [*TEXTS, LONG]]


def rerankers() -> dict[str, Any]:
    bert = transformers.BertForSequenceClassification(bert_config(num_labels=1))
    qwen = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**DECODER, tie_word_embeddings=True))
    judge = byte_level(TEMPLATE)
    judge.add_tokens(["yes", "no"])
    byte_pairs = transformers.Qwen3ForSequenceClassification(
        transformers.Qwen3Config(**DECODER, num_labels=1, pad_token_id=0)
    )
    return {
        "reranker": reranker("reranker", bert, word_pieces()),
        "judge": reranker("judge", qwen, judge, prompts={"query": "cat"}, default_prompt_name="query"),
        "byte_pairs": reranker("byte_pairs", byte_pairs, byte_level(None), activation_fn=torch.nn.Identity()),
    }


def pipeline_of(name: str, task: str, network: Any, **options: Any) -> Any:
    with saved(name, network, word_pieces(clean_up_tokenization_spaces=True)) as folder:
        checks[name] = export_folder(folder, "tasks")
        return transformers.pipeline(task, str(folder), **options)


def classifier() -> dict[str, Any]:
    config = bert_config(id2label=dict(enumerate(["sad", "calm", "glad"])))
    pipeline = pipeline_of("sentiment", "text-classification", transformers.BertForSequenceClassification(config))
    pair = pipeline({"text": QUERY, "text_pair": TEXTS[0]}, top_k=None)
    return {"texts": [pipeline([text], top_k=None, truncation=True)[0] for text in [*TEXTS, LONG]], "pair": pair}


def tagger(name: str, texts: list[str], is_local: bool) -> list[Any]:
    """A local model labels each token by itself, so its answer to a long text does not depend on any window."""
    labels = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
    network = transformers.BertForTokenClassification(bert_config(id2label=labels))
    if is_local:
        network.bert.embeddings.position_embeddings.weight.zero_()
        network.bert.encoder.layer[0].attention.output.dense.weight.zero_()
    pipeline = pipeline_of(name, "token-classification", network, aggregation_strategy="simple")
    if is_local:
        # With positions for the whole text, the pipeline reads it at once.
        config = bert_config(id2label=labels)
        config.max_position_embeddings = pipeline.tokenizer.model_max_length = 4096
        pipeline.model = transformers.BertForTokenClassification(config).eval()
        table = {"bert.embeddings.position_embeddings.weight": torch.zeros(4096, 16)}
        pipeline.model.load_state_dict({**network.state_dict(), **table})

    def entity(text: str, found: dict[str, Any]) -> dict[str, Any]:
        start, end = (len(text[: found[side]].encode("utf-16-le")) // 2 for side in ("start", "end"))
        words = text[found["start"] : found["end"]]
        return {
            "label": found["entity_group"],
            "score": float(found["score"]),
            "start": start,
            "end": end,
            "text": words,
        }

    return [{"text": text, "entities": [entity(text, each) for each in pipeline(text)]} for text in texts]


def tokens() -> dict[str, Any]:
    tokenizer = word_pieces(clean_up_tokenization_spaces=True)
    texts = [*TEXTS, "a ' s , it 's . . n ' t the ' ' v e ? do n't"]
    ids = [tokenizer(text)["input_ids"] for text in texts]
    cases = [{"text": text, "ids": each, "decoded": tokenizer.decode(each, True)} for text, each in zip(texts, ids)]
    return {"cases": cases, "emptyPair": tokenizer([QUERY], [""])["input_ids"][0]}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    answers = {
        "texts": [*TEXTS, LONG],
        "query": QUERY,
        "embedders": embedders(),
        "rerankers": rerankers(),
        "sentiment": classifier(),
        "entities": tagger("entities", [text for text in TEXTS if text], is_local=False),
        "local_entities": tagger("local_entities", [LONG, f"{TEXTS[2]} {LONG}\n" * 12], is_local=True),
        "tokens": tokens(),
    }
    write_answers("tasks/texts", answers)
    kept = {name: {**checks[name], "calls": []} for name in ("prompted", "chat", "reranker", "sentiment", "entities")}
    (MODELS / "tasks" / "checks.json").write_text(json.dumps(kept) + "\n")
