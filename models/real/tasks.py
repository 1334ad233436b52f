# environment: vision
"""What sentence-transformers, transformers' pipelines and timm answer for raw texts and photographs."""

import unicodedata
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from sentence_transformers import CrossEncoder, SentenceTransformer

from models.real._shared import OUTPUT
from models.support import MODELS, write_answers

TEXTS = [
    "Cats sleep.",
    "🙂 Ada Lovelace was born in London, and I loved her notes.",
    "Terrible. " * 20,
    "",
    "で𩸽を ﾊﾟｿｺﾝ ΟΔΟΣ a\u0085b",
    unicodedata.normalize("NFD", "Tiếng Việt, Zoë Müller's café  and/or <b>"),
]
TOKENIZERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "distilbert/distilgpt2",
    "dslim/bert-base-NER",
)
PHOTOS = [str(MODELS.parent / "examples" / "photos" / f"{name}.jpg") for name in ("cat", "coffee")]


def tokens(name: str) -> list[Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [[ids, tokenizer.decode(ids, skip_special_tokens=True)] for ids in tokenizer(TEXTS)["input_ids"]]


def entities() -> list[Any]:
    pipeline = transformers.pipeline("token-classification", "dslim/bert-base-NER", aggregation_strategy="simple")
    return [
        [
            {"label": each["entity_group"], "score": float(each["score"]), "text": text[each["start"] : each["end"]]}
            for each in (pipeline(text) if text else [])
        ]
        for text in TEXTS
    ]


def with_pillow(name: str) -> Any:
    return transformers.AutoImageProcessor.from_pretrained(name, backend="pil")


def seen(task: str, name: str, **options: Any) -> list[Any]:
    pipeline = transformers.pipeline(task, name, image_processor=with_pillow(name))
    return [pipeline(photo, **options) for photo in PHOTOS]


def by_timm(name: str) -> list[Any]:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return [model(transform(Image.open(photo))[None]).softmax(1).topk(5).values[0].tolist() for photo in PHOTOS]


def siglip(name: str) -> list[Any]:
    """As the model's card shows it."""
    model, tokenizer = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    pixels = with_pillow(name)([Image.open(photo) for photo in PHOTOS], return_tensors="pt")
    texts = tokenizer(TEXTS, padding="max_length", truncation=True, return_tensors="pt")
    return [*model.get_image_features(**pixels).pooler_output, *model.get_text_features(**texts).pooler_output]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    sentiment = transformers.pipeline(
        "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    answers = {
        "texts": TEXTS,
        "tokens": {name: tokens(name) for name in TOKENIZERS},
        "embeddings": {name: SentenceTransformer(name).encode(TEXTS).tolist() for name in TOKENIZERS[:2]},
        "reranker": reranker.predict([("Who wrote notes?", text) for text in TEXTS]).tolist(),
        "sentiment": sentiment(TEXTS, top_k=2),
        "entities": entities(),
        "labels": {
            name: seen("image-classification", name) for name in ("microsoft/resnet-50", "google/vit-base-patch16-224")
        },
        "timm": by_timm("timm/resnet18.a1_in1k"),
        "dinov2": seen("image-feature-extraction", "facebook/dinov2-small", pool=True),
        "siglip": siglip("google/siglip-base-patch16-224"),
        "detr": seen("object-detection", "facebook/detr-resnet-50"),
    }
    write_answers(OUTPUT / "tasks", answers)
