"""Tiny random models as `save_pretrained` writes them, for the `export` command, and what transformers answers."""
# environment: torch

import shutil
from typing import Any

import peft
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from tokenizers.pre_tokenizers import ByteLevel

from models.generate._shared import END, PAD, START, sure_answers
from models.generate.tiny import make_tokenizer
from models.real._shared import OUTPUT
from models.support import write_answers
from models.tasks._texts import SIZES as ENCODER_SIZES
from models.tasks._texts import bert_config, word_pieces

FOLDER = OUTPUT / "tiny_folders"
VOCABULARY = 96
SIZES: dict[str, Any] = {
    **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "initializer_range": 0.4},
    **{"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 128, "tie_word_embeddings": True},
    **{"vocab_size": VOCABULARY, "pad_token_id": PAD, "eos_token_id": END, "bos_token_id": START},
}


def save_llama(name: str, **settings: Any) -> Any:
    torch.manual_seed(0)
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES))
    model.generation_config.update(**settings)
    model.save_pretrained(FOLDER / name)
    return hf.AutoModelForCausalLM.from_pretrained(FOLDER / name)


def answers_of(name: str) -> list[dict[str, Any]]:
    """The folder is loaded as a Python user would load it."""
    return sure_answers(hf.AutoModelForCausalLM.from_pretrained(FOLDER / name), (2, 9, 30), VOCABULARY)


def save_encoders() -> None:
    """The command compares these with Python by itself."""
    for part in (hf.BertModel(bert_config()), word_pieces()):
        part.save_pretrained(FOLDER / "bert")
    for name, options in (("sentences", {}), ("short_queries", {"query_length": 8})):
        modules = [Transformer(str(FOLDER / "bert"), **options), Pooling(16, "mean", include_prompt=False)]
        model = SentenceTransformer(modules=modules, prompts={"query": "find this: "}, default_prompt_name="query")
        model.save(str(FOLDER / name))
    vit = hf.ViTForImageClassification(hf.ViTConfig(**ENCODER_SIZES, image_size=32, initializer_range=0.3))
    for part in (vit, hf.LevitImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)):
        part.save_pretrained(FOLDER / "pictures")
    yolos = hf.YolosForObjectDetection(hf.YolosConfig(**ENCODER_SIZES, image_size=[64, 96], initializer_range=0.3))
    for part in (yolos, hf.YolosImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 100})):
        part.save_pretrained(FOLDER / "detector")


def save_bart_classifier() -> None:
    """It picks the state at the end token by a mask, which gives its graph a size that depends on data."""
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = hf.BartConfig(vocab_size=300, d_model=16, pad_token_id=PAD, eos_token_id=END, init_std=0.3, **sides)
    for part in (hf.BartForSequenceClassification(config), make_tokenizer(marks_texts=True)):
        part.save_pretrained(FOLDER / "bart_classifier")


def save_clip() -> None:
    """With CLIP's own tokenizer, which finishes its decoding in Python."""
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = hf.CLIPTokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[])
    text = {**ENCODER_SIZES, "vocab_size": len(tokens), "bos_token_id": 512, "eos_token_id": 513}
    model = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config={**ENCODER_SIZES, "image_size": 32}))
    for part in (model, tokenizer, hf.CLIPImageProcessorPil(size=32, crop_size=32)):
        part.save_pretrained(FOLDER / "clip")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    shutil.rmtree(FOLDER, ignore_errors=True)
    base = save_llama("base", num_beams=3, repetition_penalty=1.3, no_repeat_ngram_size=2, max_new_tokens=16)
    # The output layer shares its weight with the embedding, which a careless merge would change too.
    lora = peft.LoraConfig(r=2, lora_alpha=8, target_modules=["q_proj", "v_proj", "lm_head"], init_lora_weights=False)
    peft.get_peft_model(base, lora).save_pretrained(FOLDER / "adapter_only", save_embedding_layers=False)
    for source in ("base", "adapter_only"):
        shutil.copytree(FOLDER / source, FOLDER / "adapter_beside", dirs_exist_ok=True)
    save_encoders()
    save_bart_classifier()
    save_clip()
    save_llama("guided", guidance_scale=2.0)
    write_answers(OUTPUT / "tiny_folders", {name: answers_of(name) for name in ("adapter_only", "adapter_beside")})
