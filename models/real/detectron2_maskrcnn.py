"""Scripts Detectron2's Mask R-CNN (R50-FPN) with random weights, behind the signature of Detectron2's own export."""

# environment: detectron2
import importlib
import sys
import types
from pathlib import Path
from typing import Any

import detectron2
import torch
from detectron2 import model_zoo
from detectron2.modeling import build_model
from detectron2.structures import Boxes
from torch import Tensor

from models.real._photos import photos
from models.real._shared import OUTPUT
from models.support import records_of, write_answers, write_archive

FIELDS = {
    "proposal_boxes": Boxes,
    "objectness_logits": Tensor,
    "pred_boxes": Boxes,
    "scores": Tensor,
    "pred_classes": Tensor,
    "pred_masks": Tensor,
}


class OneImage(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, inputs: tuple[dict[str, Tensor]]) -> list[dict[str, Tensor]]:
        return [found.get_fields() for found in self.model.inference(inputs, do_postprocess=False)]


def import_scripting() -> Any:
    """detectron2.export imports caffe2, which PyTorch no longer has, so an empty package takes its place."""
    package = types.ModuleType("detectron2.export")
    package.__path__ = [str(Path(detectron2.__file__).parent / "export")]
    sys.modules[package.__name__] = package
    return importlib.import_module("detectron2.export.torchscript")


def random_model() -> Any:
    config = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    settings = {
        "MODEL.DEVICE": "cpu",
        "MODEL.PIXEL_STD": [57.0, 57.0, 58.0],
        "MODEL.RPN.POST_NMS_TOPK_TEST": 100,
        "MODEL.ROI_HEADS.NUM_CLASSES": 4,
        "TEST.DETECTIONS_PER_IMAGE": 5,
    }
    config.merge_from_list([item for setting in settings.items() for item in setting])
    model = build_model(config).eval()
    # Untrained residual blocks double the signal at each step, until every score is 0 or 1.
    for name, buffer in model.backbone.named_buffers():
        if name.endswith("conv3.norm.weight"):
            buffer.fill_(0.2)
    # Untrained heads give every box and pixel nearly the same score, which would hide a wrong answer.
    model.roi_heads.box_predictor.cls_score.weight.mul_(10)
    model.roi_heads.mask_head.predictor.weight.mul_(1000)
    return model


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    model = random_model()
    answers = []
    for pixels in photos(192, 128):
        image = pixels.flip(2).permute(2, 0, 1).float()
        fields = model.inference([{"image": image}], do_postprocess=False)[0].get_fields()
        assert fields["scores"].diff().abs().min() > 1e-4, "rounding could reorder these boxes: choose another seed"
        answers.append({"pixels": pixels, "result": fields | {"pred_boxes": fields["pred_boxes"].tensor}})
    scripted = import_scripting().scripting_with_instances(OneImage(model).eval(), FIELDS)
    write_archive(records_of(scripted), OUTPUT / "detectron2_maskrcnn.pt")
    write_answers(OUTPUT / "detectron2_maskrcnn", {"photos": answers})
