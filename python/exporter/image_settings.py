"""The manifest's `image` section, found by watching what the model's own processor does to some pictures.

A processor's config does not tell: each class has defaults of its own, and gives the same names other meanings.
"""

import math
from typing import Any
from unittest import mock

from PIL import Image
from torch import Tensor

from .refusal import Refusal

# By their numbers in Pillow.
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
# A nearly square picture shows the shortest edge, and a very wide one any limit on the longest.
SQUARISH, WIDE = (1009, 997), (1511, 301)
# Four sides may share a smaller divisor by chance.
MIN_MULTIPLE = 8
Size = tuple[int, int]


def processed(processor: Any, picture: Image.Image) -> Tensor:
    values: Tensor = processor(images=[picture], return_tensors="pt")["pixel_values"]
    return values


def unknown(processor: Any, what: str) -> Refusal:
    fix = "Without its preprocessor_config.json, the model exports as one that takes only tensors."
    return Refusal(f"{type(processor).__name__} {what}, which the file cannot describe. {fix}")


def watch(processor: Any, mode: str, size: Size) -> tuple[Size, int, Size]:
    """The size that a picture is resized to, the filter, and the final size. Sizes are (width, height)."""
    with mock.patch.object(Image.Image, "resize", autospec=True, side_effect=Image.Image.resize) as resize:
        values = processed(processor, Image.new(mode, size))
    if values.shape[:2] != (1, len(mode)) or values.dim() != 4:
        raise unknown(processor, f"makes a tensor of {list(values.shape)} of one picture")
    if resize.call_count != 1:
        raise unknown(processor, f"resizes a picture {resize.call_count} times (see do_resize)")
    given = {**dict(zip(("self", "size", "resample"), resize.call_args.args)), **resize.call_args.kwargs}
    return tuple(given["size"]), int(given["resample"]), (values.shape[3], values.shape[2])


def geometry(processor: Any, mode: str) -> dict[str, Any]:
    resized, interpolation, final = watch(processor, mode, SQUARISH)
    wide, _, wide_final = watch(processor, mode, WIDE)
    if resized == wide:
        resize = {"width": resized[0], "height": resized[1]}
    elif resized[1] == wide[1]:
        resize = {"shortestEdge": resized[1]}
    else:
        # Rounding can take one pixel off the longest edge, so the processor's own number is used.
        resize = {
            "shortestEdge": processor.size.get("shortest_edge"),
            "longestEdge": processor.size.get("longest_edge"),
        }
        # YOLOS rounds both sides down to a multiple of its patches' size.
        if (multiple := math.gcd(*resized, *wide)) >= MIN_MULTIPLE:
            resize["multipleOf"] = multiple
    if None in resize.values() or (final != wide_final and (final, wide_final) != (resized, wide)):
        raise unknown(processor, f"resizes or pads by a rule of its own (size {dict(processor.size)})")
    if final != wide_final and "longestEdge" not in resize:
        raise unknown(processor, "has no limit on a picture's longest edge")
    crop = {"width": final[0], "height": final[1]} if final == wide_final else {}
    return {**crop, "resize": resize, "interpolation": INTERPOLATIONS[interpolation]}


def colours(processor: Any, mode: str) -> dict[str, Any]:
    """However a processor scales and normalises, each plane is a straight line between black and white."""

    def centre(colour: str) -> list[float]:
        values = processed(processor, Image.new(mode, (64, 64), colour))[0]
        return list(values[:, values.shape[1] // 2, values.shape[2] // 2].double().tolist())

    black, white, red = centre("black"), centre("white"), centre("red")
    std = [1 / (high - low) for low, high in zip(black, white)]
    mean = [-low * each for low, each in zip(black, std)]
    order = {"order": "bgr"} if red[0] == black[0] else {}
    # The processor computes in float32, so further digits are noise.
    mean, std = ([float(f"{each + 0:.6g}") for each in numbers] for numbers in (mean, std))
    return {**order, "scale": 1 / 255, "mean": mean, "std": std}


def image_settings(processor: Any, mode: str = "RGB") -> dict[str, Any]:
    """`mode` is Pillow's name for the channels that the model takes."""
    name = type(processor).__name__
    rounding = {"cropRounding": "even"} if name.startswith("TimmWrapper") else {}
    return {**geometry(processor, mode), **rounding, **colours(processor, mode), "processor": name}
