# environment: vision
"""What transformers' pipelines, sentence-transformers and timm answer for the other tasks of `export`."""

from typing import Any

import timm
import torch
import transformers
from PIL import Image
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers import models as steps

from models.real._shared import OUTPUT
from models.support import MODELS, write_answers

TEXTS = ["Cats sleep.", "Ada Lovelace was born in London, and I loved her notes.", "Terrible. " * 20, "Café 東京"]
PHOTO = MODELS.parent / "examples" / "photos" / "cat.jpg"


def embeddings(model: Any) -> list[torch.Tensor]:
    return list(model.encode(TEXTS, convert_to_tensor=True)[:, None])


def with_every_step() -> Any:
    """A folder whose model pools in every way, and has a dense layer after that."""
    encoder = steps.Transformer("sentence-transformers/all-MiniLM-L6-v2")
    modes = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
    pooling = steps.Pooling(384, **{f"pooling_mode_{mode}": True for mode in modes})
    model = SentenceTransformer(modules=[encoder, pooling, steps.Dense(6 * 384, 20)])
    model.save(str(OUTPUT / "every_step"))
    return model


def classified(task: str, name: str, **options: Any) -> list[Any]:
    pipeline = transformers.pipeline(task, name)
    return [
        [{"label": each.get("label", each.get("entity")), "score": float(each["score"])} for each in answer]
        for answer in pipeline(TEXTS, **options)
    ]


def seen(pixels: torch.Tensor, logits: torch.Tensor) -> dict[str, Any]:
    return {"pixels": pixels, "logits": logits}


def by_transformers(name: str) -> dict[str, Any]:
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(Image.open(PHOTO), return_tensors="pt").pixel_values
    return seen(pixels, transformers.AutoModelForImageClassification.from_pretrained(name)(pixels).logits)


def by_timm(name: str) -> dict[str, Any]:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(Image.open(PHOTO))[None]
    return seen(pixels, model(pixels))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", activation_fn=torch.nn.Identity())
    answers = {
        "texts": TEXTS,
        "minilm": embeddings(SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")),
        "every_step": embeddings(with_every_step()),
        "reranker": reranker.predict([("Who wrote notes?", text) for text in TEXTS]).tolist(),
        "sst2": classified(
            "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", top_k=2
        ),
        "ner": classified("token-classification", "dslim/bert-base-NER", ignore_labels=[]),
        "resnet50": by_transformers("microsoft/resnet-50"),
        "vit": by_transformers("google/vit-base-patch16-224"),
        "timm": by_timm("timm/resnet18.a1_in1k"),
    }
    write_answers(OUTPUT / "export_tasks", answers)
