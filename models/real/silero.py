"""Takes the stock files out of the silero-vad package (MIT), and records Python's answers for synthetic vowels."""

import math
import subprocess
import sys
import tempfile
import wave
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from models.real._shared import OUTPUT
from models.support import write_answers

RATE, CHUNK, CHUNKS = 16_000, 512, 60


def fetch() -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "silero-vad==6.3"]
        subprocess.run(download, check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            for name in ("silero_vad.jit", "silero_vad.onnx"):
                (OUTPUT / name).write_bytes(wheel.read(f"silero_vad/data/{name}"))


def vowel(pitch: float) -> Tensor:
    """Harmonics of a wavering pitch under two moving formants, between two silences."""
    time = torch.arange(CHUNK * CHUNKS) / RATE
    base = pitch * (1 + 0.15 * torch.sin(2 * math.pi * 2.5 * time))
    phase = 2 * math.pi * base.cumsum(0) / RATE
    glide = torch.sin(2 * math.pi * 3 * time)
    sound = torch.zeros_like(time)
    for harmonic in range(1, 30):
        gain = sum(1 / (1 + ((harmonic * base - peak) / 90) ** 2) for peak in (600 + 250 * glide, 1500 - 500 * glide))
        sound += gain * torch.sin(harmonic * phase) / harmonic**0.5
    return 0.3 * sound * ((time > 0.4) & (time < 1.4)) + 0.002 * torch.randn_like(time)


if __name__ == "__main__":
    torch.manual_seed(0)
    fetch()
    streams = []
    for pitch in (110, 140, 180, 230):
        model, audio = torch.jit.load(OUTPUT / "silero_vad.jit"), vowel(pitch)
        with torch.inference_mode():
            streams.append({"audio": audio, "speech": [model(each[None], RATE).item() for each in audio.split(CHUNK)]})
    with wave.open(str(OUTPUT / "vowel.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((audio * 32767).to(torch.int16).numpy().tobytes())
    write_answers(OUTPUT / "silero", {"streams": streams})
