"""Object detection by DETR and its kin, which answer with a fixed number of boxes."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.image_transforms import center_to_corners_format

from .archive import Archive
from .encoders import labels_of
from .image_settings import processed
from .images import PIPELINE, add_picture_model, sample_pictures
from .refusal import Refusal
from .source import Source

# From the logits and the number of detections: their scores, their classes, and the queries that they come from.
Ranking = Callable[[Tensor, int], tuple[Tensor, Tensor, Tensor]]


def best_class_of_each(logits: Tensor, _: int) -> tuple[Tensor, Tensor, Tensor]:
    """As DETR does. The last class means that there is no object."""
    scores, classes = logits.softmax(-1)[..., :-1].max(-1)
    return scores, classes, torch.arange(logits.shape[1]).expand_as(classes)


def best_of_all(logits: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """As the detectors that were trained with a focal loss, such as RT-DETR."""
    scores, index = logits.sigmoid().flatten(1).topk(count)
    return scores, index % logits.shape[2], index // logits.shape[2]


class Detector(torch.nn.Module):
    def __init__(self, model: Any, ranking: Ranking, count: int) -> None:
        super().__init__()
        self.model, self.ranking, self.count = model, ranking, count

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        output = self.model(pixel_values=pixel_values.to(self.model.dtype))
        scores, classes, queries = self.ranking(output.logits.float(), self.count)
        boxes = center_to_corners_format(output.pred_boxes.float()).gather(1, queries[..., None].expand(-1, -1, 4))
        return {"scores": scores, "classes": classes, "boxes": boxes}


def detector_like(processor: Any, model: Any) -> Detector:
    """The processor's own post-processing gives lists whose lengths depend on the scores, so it is not exported."""
    output = model(pixel_values=processed(processor, sample_pictures()[0][1]).to(model.dtype))
    output.logits = output.logits.float()
    scores = processor.post_process_object_detection(output, threshold=-1)[0]["scores"]
    for ranking in (best_class_of_each, best_of_all):
        made = ranking(output.logits, len(scores))[0][0]
        if made.shape == scores.shape and torch.allclose(made, scores):
            return Detector(model, ranking, len(scores))
    raise Refusal(f"{type(processor).__name__}.post_process_object_detection ranks boxes in a way that export lacks.")


def object_detection(archive: Archive, source: Source) -> None:
    model, processor = source.model(transformers.AutoModelForObjectDetection), source.image_processor()
    if processor is None:
        raise Refusal(f"{source.name} does not say how its pictures are prepared. Add a preprocessor_config.json.")
    # Pictures differ in size, so they seldom fit in one tensor. Some detectors also loop over their rows in Python.
    if not add_picture_model(archive, detector_like(processor, model), processor, model.config, one_row=True):
        raise Refusal(f"{source.name} does not read RGB pictures, as the detectors that export knows do.")
    archive.manifest["labels"] = labels_of(model.config)
    pipeline = transformers.pipeline("object-detection", model, image_processor=processor, device="cpu")
    for file, picture in sample_pictures():
        best = sorted(pipeline(picture, threshold=0), key=lambda each: -each["score"])[:5]
        archive.expect_task("detect", [file, {"threshold": 0}], best, PIPELINE)
