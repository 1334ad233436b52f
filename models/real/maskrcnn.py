"""Scripts torchvision's Mask R-CNN. The backbone is timm/resnet50.a1_in1k (Apache-2.0); other weights are random."""

# environment: vision
import timm
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

from models.real._photos import photos
from models.real._shared import OUTPUT
from models.support import save, write_answers

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=5, min_size=256, rpn_post_nms_top_n_test=100, box_detections_per_img=5
    ).eval()
    model.backbone.body.load_state_dict(
        timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).state_dict()
    )
    save(model, OUTPUT / "maskrcnn")
    answers = [{"pixels": pixels, "result": model([pixels.permute(2, 0, 1) / 255])[0]} for pixels in photos(192, 128)]
    write_answers(OUTPUT / "maskrcnn", {"photos": answers})
