"""Models that read a picture, from transformers and from timm."""

import io
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.export import Dim

from .archive import ANY, Archive, say
from .encoders import labels_of, with_probabilities
from .image_settings import image_settings, processed
from .refusal import Refusal
from .source import Source

PIPELINE = "transformers' pipeline"


def sample_pictures() -> list[tuple[bytes, Image.Image]]:
    """A wide and a tall picture of coloured blotches, each also as a PNG file. Their sides leave odd margins."""
    pictures = []
    # The tall one is tiny, because Pillow's versions round differently where a picture loses mostly rows.
    for size in ((331, 173), (17, 23)):
        noise = torch.randint(256, (11, 13, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(size[0]))
        picture, file = Image.fromarray(noise.numpy()).resize(size), io.BytesIO()
        picture.save(file, "PNG")
        pictures.append((file.getvalue(), picture))
    return pictures


def add_picture_model(
    archive: Archive, module: torch.nn.Module, processor: Any, config: Any, one_row: bool = False
) -> bool:
    """Returns whether the file can read pictures. transformers' pipelines read them only as RGB."""
    config = getattr(config, "vision_config", config)
    channels = getattr(config, "pretrained_cfg", {}).get("input_size", [getattr(config, "num_channels", 3)])[0]
    mode = processor and {1: "L", 3: "RGB"}.get(channels)
    if mode:
        archive.manifest["image"] = image_settings(processor, mode)
        samples = [processed(processor, picture.convert(mode)) for _, picture in sample_pictures()]
    elif isinstance(side := getattr(config, "image_size", None), int):
        samples = [torch.randn(1, channels, side, side)]
    else:
        raise Refusal("The model does not say how large its pictures are. Add a preprocessor_config.json.")
    if mode == "RGB":
        for (file, _), values in zip(sample_pictures(), samples):
            archive.expect_task("pixels", [file], values, type(processor).__name__)
    else:
        say("The model does not say how to prepare an RGB picture, so the file will take only tensors.")
    # PyTorch works out which sizes the model allows. The two samples show whether those are enough.
    sides = {} if samples[0].shape == samples[-1].shape else {2: Dim.AUTO, 3: Dim.AUTO}
    if one_row:
        archive.add("forward", module, {"pixel_values": samples[0]}, {"pixel_values": sides})
    else:
        example = torch.cat([samples[0], torch.randn_like(samples[0])])
        archive.add("forward", module, {"pixel_values": example}, {"pixel_values": {0: ANY, **sides}})
        for pixels in (samples[-1], torch.cat([example, -samples[0]])):
            archive.expect("forward", {"pixel_values": pixels}, module(pixels))
    return bool(mode == "RGB")


class Classifier(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        logits = self.model(pixel_values=pixel_values.to(self.model.dtype)).logits
        return with_probabilities(self.model.config, logits)


def image_classification(archive: Archive, source: Source) -> None:
    model, processor = source.model(transformers.AutoModelForImageClassification), source.image_processor()
    archive.manifest["labels"] = labels_of(model.config)
    if not add_picture_model(archive, Classifier(model), processor, model.config):
        return
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor, device="cpu")
    for file, picture in sample_pictures():
        archive.expect_task("classify", [file, {"topK": model.config.num_labels}], pipeline(picture), PIPELINE)


class Pooled(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        pooled = self.model(pixel_values=pixel_values.to(self.model.dtype)).pooler_output
        return {"embedding": pooled.flatten(1).float()}


def pooled_pictures(archive: Archive, source: Source) -> None:
    model, processor = source.model(transformers.AutoModel), source.image_processor()
    archive.manifest["task"] = "image-embeddings"
    if not add_picture_model(archive, Pooled(model), processor, model.config):
        return
    pipeline = transformers.pipeline("image-feature-extraction", model, image_processor=processor, device="cpu")
    for file, picture in sample_pictures():
        vector = pipeline(picture, pool=True, return_tensors=True).flatten().float()
        archive.expect_task("embed", [file], [vector], PIPELINE)
