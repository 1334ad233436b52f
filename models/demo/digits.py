"""Trains the demo's digit reader on handwritten digits of 8 x 8 pixels, and keeps a fifth of them out of training.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository,
CC BY 4.0), in the copy that scikit-learn ships.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from models.support import save, write_answers

MAX_INK = 16


class DigitReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(64, 96), nn.ReLU(), nn.Dropout(0.2), nn.Linear(96, 48), nn.ReLU(), nn.Linear(48, 10)
        )
        self.max_ink = MAX_INK

    def logits(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels / self.max_ink)

    def forward(self, sample: dict[str, Tensor]) -> dict[str, Tensor]:
        confidence, digit = self.logits(sample["pixels"]).softmax(1).max(1)
        return {"digit": digit, "confidence": confidence}


def train(pixels: Tensor, labels: Tensor) -> DigitReader:
    model = DigitReader()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(60):
        for rows in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.logits(pixels[rows]), labels[rows]).backward()
            optimizer.step()
    return model.eval()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    split = train_test_split(digits.images, digits.target, test_size=0.2, random_state=0, stratify=digits.target)
    train_pixels, held_out_pixels, train_labels, held_out_labels = (torch.tensor(part) for part in split)

    model = save(train(train_pixels.float(), train_labels), "demo/digits")
    answer = model({"pixels": held_out_pixels.float()})
    print(f"held-out accuracy: {(answer['digit'] == held_out_labels).float().mean():.1%}")
    write_answers(
        "demo/digits",
        {
            "pixels": held_out_pixels.int().tolist(),
            "labels": held_out_labels.tolist(),
            "predictions": answer["digit"].tolist(),
        },
    )
