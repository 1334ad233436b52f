"""Pictures as people save them, what transformers' processors make of them, and tiny models that read them."""

from typing import Any

import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers.image_utils import load_image

from models._export import export_folder, saved
from models.generate.tiny import make_tokenizer
from models.support import MODELS, write_answers
from models.tasks._texts import SIZES, TEXTS
from python.exporter.image_settings import image_settings, processed

FOLDER = MODELS / "tasks" / "pictures"
PHOTO = Image.open(MODELS.parent / "examples" / "photos" / "cat.jpg").resize((45, 29))
SQUARE = {"height": 6, "width": 6}
MODEL_FILES = ("photo.jpg", "turned6.jpg", "grey.png")
# Each class reads its settings in its own way. An older config gives a size as one number.
PROCESSORS: dict[str, tuple[str, dict[str, Any]]] = {
    "vit": ("ViT", {"size": {"height": 5, "width": 7}}),
    "older clip": ("CLIP", {"size": 7, "crop_size": 6}),
    "small crop": ("CLIP", {"size": 4, "crop_size": 7}),
    "convnext": ("ConvNext", {"size": {"shortest_edge": 6}, "crop_pct": 0.8}),
    "efficientnet": ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "resample": 0}),
    "mobilevit": ("MobileViT", {"size": {"shortest_edge": 8}, "crop_size": SQUARE}),
    "levit": ("Levit", {"size": {"shortest_edge": 7}, "crop_size": SQUARE}),
    "detr": ("Detr", {"size": {"shortest_edge": 7, "longest_edge": 9}}),
    "enlarged": ("ViT", {"size": {"height": 31, "width": 3}, "resample": 1, "do_rescale": False}),
    "rows first": ("ViT", {"size": {"height": 2, "width": 28}}),
    "box": ("ViT", {"size": SQUARE, "resample": 4}),
    "hamming": ("ViT", {"size": SQUARE, "resample": 5}),
}


def processor_of(family: str, **settings: Any) -> Any:
    return getattr(transformers, f"{family}ImageProcessorPil")(**settings)


def write_files() -> list[str]:
    FOLDER.mkdir(exist_ok=True)
    clear = PHOTO.convert("RGBA")
    clear.putalpha(Image.linear_gradient("L").resize(PHOTO.size))
    deep = Image.fromarray(torch.arange(45 * 29).reshape(29, 45).numpy().astype("uint16") // 4)
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        "photo.jpg": (PHOTO, {}),
        "progressive.jpg": (PHOTO, {"progressive": True}),
        "grey.jpg": (PHOTO.convert("L"), {}),
        "cmyk.jpg": (PHOTO.convert("CMYK"), {}),
        "grey.png": (PHOTO.convert("L"), {}),
        "deep.png": (deep, {}),
        "alpha.png": (clear, {}),
        "grey_alpha.png": (clear.convert("LA"), {}),
        "palette.png": (PHOTO.quantize(16), {"transparency": 3}),
        "bits.png": (PHOTO.convert("1"), {}),
        "clear.gif": (PHOTO.quantize(16), {"transparency": 3}),
        "photo.webp": (PHOTO, {}),
        "cmyk.tiff": (PHOTO.resize((15, 10)).convert("CMYK"), {}),
    }
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        files[f"turned{orientation}.jpg"] = (PHOTO, {"exif": exif})
    for name, (picture, options) in files.items():
        picture.info = {}
        picture.save(FOLDER / name, **options)
    return list(files)


def prepared(processor: Any, names: Any) -> dict[str, Any]:
    values = {name: processed(processor, load_image(str(FOLDER / name))) for name in names}
    return {"image": image_settings(processor), "values": values}


def answers_of(name: str, task: str, network: Any, processor: Any, **options: Any) -> dict[str, Any]:
    with saved(name, network, processor) as folder:
        export_folder(folder, "tasks")
        pipeline = transformers.pipeline(task, str(folder))
    return {file: pipeline(str(FOLDER / file), **options) for file in MODEL_FILES}


def dual_encoder(name: str, family: str, processor: Any, **text_options: Any) -> dict[str, Any]:
    tokenizer = make_tokenizer(marks_texts=True)
    tokenizer.model_max_length, tokenizer.model_input_names = (
        16,
        ["input_ids", "attention_mask"][: 2 - len(text_options)],
    )
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 1}
    text = {**SIZES, **ids, "vocab_size": 300, "max_position_embeddings": 16}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config={**SIZES, "image_size": 6, "patch_size": 3}, projection_dim=8
    )
    network = getattr(transformers, f"{family}Model")(config)
    with saved(name, network, getattr(transformers, f"{family}Processor")(processor, tokenizer)) as folder:
        export_folder(folder, "tasks")
        model = SentenceTransformer(str(folder))
    options = {"convert_to_tensor": True, "processing_kwargs": {"text": text_options}}
    pictures = {file: model.encode(load_image(str(FOLDER / file)), **options) for file in MODEL_FILES}
    return {"pictures": pictures, "texts": [[text, model.encode(text, **options)] for text in TEXTS]}


def detr() -> Any:
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=6,
        init_std=0.3,
        id2label=dict(enumerate(["cat", "cup", "sofa"])),
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    network = transformers.DetrForObjectDetection(config)
    network.model.query_position_embeddings.weight.normal_(std=3)
    network.model.decoder.layers[0].self_attn.v_proj.bias.normal_()
    return network


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    names = write_files()
    made = {name: processor_of(family, **settings) for name, (family, settings) in PROCESSORS.items()}
    vision = {**SIZES, "image_size": 6, "patch_size": 3, "initializer_range": 0.3}
    vit = transformers.ViTForImageClassification(transformers.ViTConfig(**vision, num_labels=7))
    dino = transformers.Dinov2Model(transformers.Dinov2Config(**vision))
    detector = processor_of("Detr", size={"shortest_edge": 48, "longest_edge": 70})
    answers = {
        "files": prepared(processor_of("ViT", size={"height": 3, "width": 4}), names),
        "processors": {name: prepared(each, MODEL_FILES[:2]) for name, each in made.items()},
        "vit": answers_of("vit", "image-classification", vit, made["efficientnet"]),
        "dino": answers_of("dino", "image-feature-extraction", dino, made["convnext"], pool=True),
        "detr": answers_of("detr", "object-detection", detr(), detector, threshold=0),
        "clip": dual_encoder("clip", "CLIP", made["older clip"]),
        "siglip": dual_encoder("siglip", "Siglip", processor_of("Siglip", size=SQUARE), padding="max_length"),
    }
    write_answers("tasks/pictures", answers)
