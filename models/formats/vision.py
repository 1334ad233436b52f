"""torchvision's own answers from nms and roi_align, on ordinary and edge cases."""

# environment: vision

import torch
import torchvision

from models.support import case, save, write_answers


class Operators(torch.nn.Module):
    @torch.jit.export
    def nms(self, boxes: torch.Tensor, scores: torch.Tensor, threshold: float) -> torch.Tensor:
        kept: torch.Tensor = torch.ops.torchvision.nms(boxes, scores, threshold)
        return kept

    @torch.jit.export
    def roi_align(
        self,
        images: torch.Tensor,
        boxes: torch.Tensor,
        scale: float,
        height: int,
        width: int,
        ratio: int,
        aligned: bool,
    ) -> torch.Tensor:
        pooled: torch.Tensor = torch.ops.torchvision.roi_align(images, boxes, scale, height, width, ratio, aligned)
        return pooled

    @torch.jit.export
    def box_iou(self, boxes: torch.Tensor, form: str) -> torch.Tensor:
        overlaps: torch.Tensor = torchvision.ops.box_iou(boxes, boxes, form)
        return overlaps


class Pooled(torch.nn.Module):
    """Uses an operator that only the real library has."""

    def forward(self, images: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        pooled: torch.Tensor = torchvision.ops.roi_pool(images, boxes, (2, 2))
        return pooled


def random_boxes(count: int, extent: int) -> torch.Tensor:
    corners = torch.randint(extent, (count, 2))
    return torch.cat([corners, corners + torch.randint(1, 30, (count, 2))], 1).float()


def nms_cases() -> dict[str, tuple[torch.Tensor, torch.Tensor, float]]:
    halves = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 1]])
    odd = torch.tensor(
        [[5.0, 5, 5, 5], [5, 5, 5, 5], [9, 9, 1, 1], [0, 0, 10, 10], [-9, -9, 1, 1], [0, 0, 9, torch.nan]]
    )
    return {
        "no boxes": (torch.zeros(0, 4), torch.zeros(0), 0.5),
        "one box": (random_boxes(1, 10), torch.ones(1), 0.5),
        "ties": (random_boxes(60, 20), torch.randint(3, (60,)).float(), 0.3),
        "equal boxes": (random_boxes(1, 10).repeat(5, 1), torch.ones(5), 0.99),
        "an overlap of exactly the threshold": (halves, torch.tensor([2.0, 1]), 0.5),
        "an overlap just over the threshold": (halves, torch.tensor([2.0, 1]), 0.4999),
        "a threshold of 0": (random_boxes(30, 60), torch.rand(30), 0.0),
        "a negative threshold": (random_boxes(8, 500), torch.rand(8), -1.0),
        "empty, reversed and NaN boxes": (odd, torch.arange(6.0), 0.1),
        "NaN and infinite scores": (random_boxes(4, 5), torch.tensor([1, torch.nan, torch.inf, -torch.inf]), 0.2),
        "float64": (random_boxes(30, 20).double() / 3, torch.rand(30).double(), 0.4),
        "enough boxes for threads": (random_boxes(900, 120), torch.randint(500, (900,)).float(), 0.4),
    }


def roi_align_cases() -> dict[str, tuple[torch.Tensor, torch.Tensor, float, int, int, int]]:
    images = torch.randint(-99, 99, (2, 2, 6, 7)).float()
    inside = torch.tensor([[0, 0.3, 1.2, 5.5, 4.9], [1, 0, 0, 7, 6], [1, 2, 2, 2.2, 2.1]])
    outside = torch.tensor([[0.0, -5, -4, 3, 2], [1, 4, 3, 15, 12], [0, 20, 20, 30, 30], [1, -1.5, -1.5, -0.5, -0.5]])
    degenerate = torch.tensor([[0.0, 3, 3, 3, 3], [1, 6, 5, 1, 1], [0, 6, 1, 1, 5]])
    many = torch.cat([torch.randint(2, (15, 1)), random_boxes(15, 20)], 1)
    return {
        "no boxes": (images, torch.zeros(0, 5), 1.0, 2, 3, 2),
        "fixed samples": (images, inside, 1.0, 2, 3, 2),
        "adaptive samples": (images, inside, 1.0, 2, 3, 0),
        "a scale": (images, inside, 0.3, 3, 2, -1),
        "boxes outside the image": (images, outside, 1.0, 3, 3, 0),
        "empty and reversed boxes": (images, degenerate, 1.0, 2, 2, 2),
        "empty and reversed boxes, adaptive samples": (images, degenerate[:2], 1.0, 2, 2, 0),
        "one pixel": (images[:, :, :1, :1], inside, 0.2, 2, 2, 2),
        "float64": (images.double(), inside.double(), 0.7, 2, 2, 3),
        "enough boxes for threads": (images.repeat(1, 3, 1, 1).cumsum(1), many, 0.25, 7, 7, 2),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    model = save(Operators(), "formats/operators")
    answers = {f"nms: {name}": case(model, *args, method="nms") for name, args in nms_cases().items()}
    for name, args in roi_align_cases().items():
        for aligned in (True,) if "threads" in name else (True, False):
            answers[f"roi_align: {name}, aligned {aligned}"] = case(model, *args, aligned, method="roi_align")
    answers["box_iou: upright boxes"] = case(model, random_boxes(3, 9), "xyxy", method="box_iou")
    write_answers("formats/operators", answers)
    pooled = save(Pooled(), "formats/roi_pool")
    write_answers("formats/roi_pool", {"boxes": case(pooled, *roi_align_cases()["fixed samples"][:2])})
