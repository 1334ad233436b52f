"""Scripts timm/resnet18.a1_in1k (Apache-2.0), with the names of its classes in the file."""

# environment: vision
import json

import timm
import torch
from timm.data import ImageNetInfo

from models.real._photos import normalised, photos
from models.real._shared import OUTPUT
from models.support import save, write_answers

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    save(model, OUTPUT / "resnet18", {"labels.json": json.dumps(ImageNetInfo().label_descriptions())})
    answers = [{"pixels": pixels, "result": model(normalised(pixels))} for pixels in photos(224, 224)]
    write_answers(OUTPUT / "resnet18", {"photos": answers})
