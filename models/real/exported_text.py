"""Exports pretrained text models (all Apache-2.0): MiniLM, DistilBERT for SST-2, and a cached step of distilgpt2."""

from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, export
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, DynamicCache

from models.real._shared import OUTPUT, text_answers, tokenize
from models.real.minilm import SENTENCES, pretrained
from models.support import write_answers

AXES = {0: Dim("rows", max=1024), 1: Dim("length", max=512)}
Cache = list[tuple[Tensor, Tensor]]


class Step(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, ids: Tensor, past: Cache) -> tuple[Tensor, Cache]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        logits = self.decoder(input_ids=ids, past_key_values=cache).logits
        return logits[:, -1], [(layer.keys, layer.values) for layer in cache.layers]


def in_int8(model: Any) -> Any:
    """A copy in PyTorch's own dynamic int8."""
    config = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    return torch.ao.quantization.quantize_dynamic(model, config)


def embedder() -> dict[str, Any]:
    model, tokenizer = pretrained()
    tokens = tokenize(tokenizer, SENTENCES)
    torch.export.save(
        export(model, (tokens,), dynamic_shapes=(dict.fromkeys(tokens, AXES),)), OUTPUT / "minilm_export.pt2"
    )
    return text_answers(model, tokenizer, SENTENCES)


def classifier() -> dict[str, Any]:
    """With no wrapper: keywords in, and a Hugging Face output."""
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(name).eval(),
        AutoTokenizer.from_pretrained(name),
    )
    tokens = tokenize(tokenizer, SENTENCES)
    torch.export.save(export(model, (), tokens, dynamic_shapes=dict.fromkeys(tokens, AXES)), OUTPUT / "sst2_export.pt2")
    rounded = in_int8(model)
    return {
        **text_answers(lambda each: model(**each), tokenizer, SENTENCES),
        "int8Logits": [rounded(**tokenize(tokenizer, [text])).logits for text in SENTENCES],
    }


def cosines_in_int8(model: Any, texts: list[Tensor]) -> list[float]:
    """How well PyTorch's own dynamic int8 keeps the last scores. It rounds only GPT-2's head, the one Linear."""
    rounded = in_int8(model)
    pairs = [[each(text).logits[0, -1] for each in (model, rounded)] for text in texts]
    return [float(torch.cosine_similarity(a - a.mean(), b - b.mean(), 0)) for a, b in pairs]


def decoder() -> dict[str, Any]:
    step = Step().eval()
    past = [(torch.randn(2, 12, 5, 64), torch.randn(2, 12, 5, 64)) for _ in range(6)]
    dynamic = ({0: Dim.AUTO, 1: Dim.AUTO}, [({0: Dim.AUTO, 2: Dim.AUTO},) * 2] * 6)
    program = export(step, (torch.ones(2, 3, dtype=torch.int64), past), dynamic_shapes=dynamic)
    torch.export.save(program, OUTPUT / "distilgpt2_export.pt2")
    prompts = [torch.tensor([[464]]), torch.tensor([[464, 3139, 286, 4881, 318]])]
    generated = [step.decoder.generate(each, max_new_tokens=8, do_sample=False, pad_token_id=0) for each in prompts]
    return {
        "prompts": [each[0].tolist() for each in prompts],
        "tokens": [each[0].tolist() for each in generated],
        "int8Cosines": cosines_in_int8(step.decoder, generated),
    }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    write_answers(OUTPUT / "exported_text", {"minilm": embedder(), "sst2": classifier(), "distilgpt2": decoder()})
