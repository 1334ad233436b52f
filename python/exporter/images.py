"""Image classification, for transformers' own models and for timm's."""

import math
from typing import Any

import torch
import transformers
from torch import Tensor

from .archive import ANY, Archive, say
from .encoders import labels_of, with_probabilities
from .refusal import Refusal
from .source import Source

# By their numbers in Pillow.
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


class Classifier(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        logits = self.model(pixel_values=pixel_values.to(self.model.dtype)).logits
        return with_probabilities(self.model.config, logits)


def timm_settings(config: dict[str, Any]) -> dict[str, Any]:
    _, height, width = config["input_size"]
    share = config.get("crop_pct", 0.875)
    resized = {"height": math.floor(height / share), "width": math.floor(width / share)}
    keeps_shape = config.get("crop_mode", "center") == "center" and height == width
    resize = {"shortestEdge": resized["height"]} if keeps_shape else resized
    normalize = {"scale": 1 / 255, "mean": config["mean"], "std": config["std"]}
    return {"height": height, "width": width, "resize": resize, "interpolation": config["interpolation"], **normalize}


def processor_settings(config: dict[str, Any]) -> dict[str, Any]:
    """An older config gives a size as one number, and leaves out what its processor does by default."""

    def sides(size: Any) -> dict[str, int]:
        if isinstance(size, dict) and "height" in size:
            return {"height": size["height"], "width": size["width"]}
        side = size["shortest_edge"] if isinstance(size, dict) else size
        return {"height": side, "width": side}

    size = config["size"]
    crops = config.get("do_center_crop", "crop_size" in config) and "crop_size" in config
    final = sides(config["crop_size"] if crops else size)
    resize = sides(size)
    # ConvNeXt's processor, which ResNets use too, crops only below this size.
    if config.get("crop_pct") and final["height"] < 384:
        resize = {"shortestEdge": int(final["height"] / config["crop_pct"])}
    elif crops and isinstance(size, dict) and "shortest_edge" in size:
        resize = {"shortestEdge": size["shortest_edge"]}
    normalizes = config.get("do_normalize", True)
    return {
        **final,
        "resize": resize,
        "interpolation": INTERPOLATIONS[config.get("resample", 2)],
        "scale": config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1,
        "mean": config["image_mean"] if normalizes else [0, 0, 0],
        "std": config["image_std"] if normalizes else [1, 1, 1],
    }


def preprocessing(source: Source) -> dict[str, Any] | None:
    if timm_config := getattr(source.config, "pretrained_cfg", None):
        return timm_settings(timm_config)
    try:
        return processor_settings(source.json("preprocessor_config.json") or {})
    except KeyError:
        say("The model does not say how its images are prepared, so the file will not either.")
        return None


def image_classification(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForImageClassification)
    settings = preprocessing(source)
    side = getattr(model.config, "image_size", None)
    if settings is None and not isinstance(side, int):
        raise Refusal(f"{source.name} does not say how large its images are. Add a preprocessor_config.json.")
    size = (settings["height"], settings["width"]) if settings else (side, side)
    channels = len(settings["mean"]) if settings else getattr(model.config, "num_channels", 3)

    module = Classifier(model)
    archive.add("forward", module, {"pixel_values": torch.randn(2, channels, *size)}, {"pixel_values": {0: ANY}})
    for rows in (1, 3):
        pixels = torch.randn(rows, channels, *size)
        archive.expect("forward", {"pixel_values": pixels}, module(pixels))
    archive.manifest.update(labels=labels_of(model.config), image=settings)
