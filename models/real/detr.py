"""Traces facebook/detr-resnet-50 (Apache-2.0), a detector pretrained on COCO, with the names of its classes."""

# environment: vision
import json

import torch
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from models.real._photos import normalised, photos
from models.real._shared import OUTPUT
from models.support import save, write_answers


class Detector(torch.nn.Module):
    """Gives 100 candidates an image. Boxes are left, top, right and bottom, as fractions of the image."""

    def __init__(self) -> None:
        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        found = self.detr(pixel_values=images)
        # The last class means that nothing is there.
        scores, classes = found.logits.softmax(2)[:, :, :-1].max(2)
        return {"boxes": box_convert(found.pred_boxes, "cxcywh", "xyxy"), "scores": scores, "classes": classes}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    model = Detector().eval()
    # Tracing at another size than the answers have shows that the size is not baked in.
    traced = torch.jit.trace(model, normalised(photos(256, 320)[0]), strict=False, check_trace=False)
    save(traced, OUTPUT / "detr", {"labels.json": json.dumps(model.detr.config.id2label)})
    answers = [{"pixels": pixels, "result": model(normalised(pixels))} for pixels in photos(384, 256)]
    write_answers(OUTPUT / "detr", {"photos": answers})
