"""Tiny transformers models with random weights, saved by the package's own exporter, and what transformers answers."""

import copy
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from models.generate._settings import BART_SETTINGS, LLAMA_SETTINGS, drawn_shares, under_settings
from models.generate._shared import END, PAD, START, export
from models.generate._templates import rendered_templates
from models.support import write_answers

CORPUS = ["the cat sat on the mat", "a dog and a cat ran to the old red barn", "one two three, then stop."]
CHAT_TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
TEXTS = ["the cat", "Café 東京 🙂", "a dog and a cat ran to the old red barn, and sat on the mat"]
CHAT = [{"role": "user", "content": "one two"}]
PROMPT_LENGTHS = (1, 2, 3, 7, 16, 33, 70, 150)
NEW_TOKENS = 90
# Rounding must not be able to decide a recorded token.
LEAST_MARGIN = 2e-3


def make_tokenizer(marks_texts: bool) -> Any:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<pad>", "</s>", "<s>"], initial_alphabet=alphabet)
    backend.train_from_iterator(CORPUS, trainer)
    if marks_texts:
        backend.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B:1 </s>:1", [("</s>", END)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="</s>",
        chat_template=None if marks_texts else CHAT_TEMPLATE,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
    )


def greedy(model: Any, prompt: list[int]) -> list[int]:
    """Up to the end token, which is left out, or to the first near tie."""
    options = {"do_sample": False, "output_scores": True, "return_dict_in_generate": True}
    ids = torch.tensor([prompt])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, **options)
    tokens = output.sequences[0, -len(output.scores) :].tolist()
    best = torch.cat(output.scores).topk(2).values
    is_sure = (best[:, 0] - best[:, 1] > LEAST_MARGIN).tolist()
    return tokens[: next((at for at, token in enumerate(tokens) if token == END or not is_sure[at]), len(tokens))]


def generations(model: Any) -> list[dict[str, list[int]]]:
    prompts = [torch.randint(3, 300, (length,)).tolist() for length in PROMPT_LENGTHS]
    return [{"prompt": prompt, "tokens": greedy(model, prompt)} for prompt in prompts]


def logprobs(model: Any, prompt: list[int]) -> dict[str, Any]:
    output = model.generate(torch.tensor([prompt]), max_new_tokens=4, output_logits=True, return_dict_in_generate=True)
    return {"prompt": prompt, "steps": torch.cat(output.logits).log_softmax(-1)}


def rounding_errors(model: Any) -> dict[str, Any]:
    """The log-probabilities after some prompts, and how far PyTorch's own bfloat16 and int8 are from them."""
    prompts = [torch.randint(3, 300, (length,)).tolist() for length in PROMPT_LENGTHS[2:]]

    def after_prompts(variant: Any) -> torch.Tensor:
        return torch.stack([variant(torch.tensor([each])).logits[0, -1].float().log_softmax(-1) for each in prompts])

    exact = after_prompts(model)
    variants = {
        "bfloat16": copy.deepcopy(model).bfloat16(),
        "int8": torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}),
    }
    errors = {name: (after_prompts(each) - exact).square().mean().sqrt().item() for name, each in variants.items()}
    return {"prompts": prompts, "logprobs": exact, "errors": errors}


def llama() -> dict[str, Any]:
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    ids = {"pad_token_id": PAD, "eos_token_id": END, "bos_token_id": START}
    config = transformers.LlamaConfig(
        vocab_size=300, num_hidden_layers=2, max_position_embeddings=256, initializer_range=0.3, **sizes, **ids
    )
    model, tokenizer = transformers.LlamaForCausalLM(config).eval(), make_tokenizer(False)
    export("llama", model, tokenizer)
    prompts = [*(tokenizer.encode(text) for text in TEXTS)]
    prompts.append(tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True)["input_ids"])
    texts = [
        {"prompt": given, "ids": ids, "tokens": (tokens := greedy(model, ids)), "text": tokenizer.decode(tokens, True)}
        for given, ids in zip([*TEXTS, CHAT], prompts)
    ]
    return {
        "llama": generations(model),
        "texts": texts,
        "shares": drawn_shares(model, [7, 8, 9]),
        "llama_settings": under_settings(model, LLAMA_SETTINGS),
        "logprobs": logprobs(model, [7, 8, 9]),
        "templates": rendered_templates(tokenizer),
        "rounding": rounding_errors(model),
    }


def t5() -> dict[str, Any]:
    sizes = {"d_model": 24, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(vocab_size=300, decoder_start_token_id=PAD, initializer_factor=3.0, **sizes)
    model, tokenizer = transformers.T5ForConditionalGeneration(config).eval(), make_tokenizer(True)
    export("t5", model, tokenizer)
    text = {"prompt": TEXTS[0], "tokens": greedy(model, tokenizer.encode(TEXTS[0]))}
    return {"t5": generations(model), "t5_text": text}


def bart() -> dict[str, Any]:
    """It counts positions by the length of its cache, so padding would change its answers. It has no tokenizer."""
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    ids = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": START, "forced_eos_token_id": None}
    config = transformers.BartConfig(
        vocab_size=300, d_model=16, max_position_embeddings=160, init_std=0.6, **sides, **ids
    )
    model = transformers.BartForConditionalGeneration(config).eval()
    export("bart", model, None)
    return {"bart": generations(model), "bart_settings": under_settings(model, BART_SETTINGS)}


def tagger() -> dict[str, Any]:
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    labels = dict(enumerate(["O", "ANIMAL", "PLACE"]))
    config = transformers.BertConfig(
        vocab_size=300, max_position_embeddings=32, id2label=labels, initializer_range=0.5, **sizes
    )
    model, tokenizer = transformers.BertForTokenClassification(config).eval(), make_tokenizer(True)
    export("tagger", model, tokenizer)
    long = "x" * 40
    cases = []
    for text, pair in [
        *((text, None) for text in TEXTS),
        (TEXTS[0], TEXTS[1]),
        (long, None),
        (long, "y" * 9),
        (long, "y" * 50),
        ("x" * 20, "y" * 20),
    ]:
        inputs = dict(tokenizer(text, pair, truncation=True, max_length=32, return_tensors="pt"))
        cases.append({"text": text, "pair": pair, "inputs": inputs, "logits": model(**inputs).logits})
    return {"tagger": cases}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    write_answers("generate/tiny", {**llama(), **t5(), **bart(), **tagger()})
