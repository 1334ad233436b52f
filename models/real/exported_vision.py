"""Exports and traces timm/resnet18.a1_in1k, and exports a model that calls torchvision's operators."""

# environment: vision
import timm
import torch
from torch import Tensor
from torchvision.ops import nms, roi_align

from models.real._photos import normalised, photos
from models.real._shared import OUTPUT
from models.support import case, save, write_answers


class Crops(torch.nn.Module):
    def forward(self, image: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        kept = nms(boxes, scores, 0.5)
        return kept, roi_align(image, [boxes[kept]], 2)


def scene(count: int) -> tuple[Tensor, Tensor, Tensor]:
    corners = torch.rand(count, 2) * 6
    return torch.randn(1, 2, 16, 16), torch.cat([corners, corners + 8], 1), torch.rand(count)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    example, rows = torch.randn(2, 3, 224, 224), {0: torch.export.Dim("rows")}
    torch.export.save(torch.export.export(model, (example,), dynamic_shapes=(rows,)), OUTPUT / "resnet18_export.pt2")
    save(torch.jit.trace(model, example), OUTPUT / "resnet18_traced")
    torch.export.save(torch.export.export(Crops(), scene(5), dynamic_shapes=(None, rows, rows)), OUTPUT / "crops.pt2")
    answers = [{"pixels": pixels, "result": model(normalised(pixels))} for pixels in photos(224, 224)]
    write_answers(OUTPUT / "exported_vision", {"photos": answers, "crops": [case(Crops(), *scene(n)) for n in (3, 9)]})
