"""The photographs in examples/photos."""

import numpy as np
import torch
from PIL import Image

from models.support import MODELS


def photos(width: int, height: int) -> list[torch.Tensor]:
    """The cat and the cup of coffee, as uint8 [height, width, 3]."""
    files = [MODELS.parent / "examples" / "photos" / f"{name}.jpg" for name in ("cat", "coffee")]
    return [torch.from_numpy(np.array(Image.open(file).resize((width, height)))) for file in files]


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    """A batch of one image, scaled as ImageNet models expect."""
    scaled = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return scaled.permute(2, 0, 1).unsqueeze(0).contiguous()
