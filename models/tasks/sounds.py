# environment: vision
"""Small sound files that FFmpeg writes, with what it decodes them to, and torchaudio's resampling."""

import subprocess

import imageio_ffmpeg
import torch
import torchaudio
from torch import Tensor

from models.support import MODELS, write_answers

FOLDER = MODELS / "tasks" / "sounds"
# Two unlike channels, so that a file read as one of them differs from its mean.
STEREO = "aevalsrc=0.4*sin(2765*t)+0.2*sin(60000*t)|0.3*sin(9000*t*(1+t))"
# For each file: its sample rate, its channels, its seconds and its codec.
FILES = {
    "u8.wav": (8000, 1, 0.05, "pcm_u8"),
    "s16.wav": (44_100, 2, 0.02, "pcm_s16le"),
    "s24.wav": (48_000, 2, 0.02, "pcm_s24le"),
    "s32.wav": (22_050, 1, 0.02, "pcm_s32le"),
    "f32.wav": (16_000, 6, 0.01, "pcm_f32le"),
    "f64.wav": (11_025, 1, 0.02, "pcm_f64le"),
    "mulaw.wav": (8000, 1, 0.05, "pcm_mulaw"),
    "adpcm.wav": (8000, 1, 0.2, "adpcm_ima_wav"),
    "stereo.flac": (44_100, 2, 0.3, "flac"),
    "flac.oga": (16_000, 1, 0.3, "flac"),
    "stereo.mp3": (44_100, 2, 1.2, "libmp3lame"),
    "mono.mp3": (16_000, 1, 0.5, "libmp3lame"),
    "vorbis.ogg": (44_100, 2, 2.5, "libvorbis"),
    "voice.opus": (48_000, 1, 2.5, "libopus"),
    "opus.webm": (48_000, 2, 0.5, "libopus"),
}
RATES = (1000, 8000, 11_025, 16_010, 44_100, 48_000, 192_000)


def ffmpeg(*arguments: object) -> bytes:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def summary(samples: Tensor) -> dict[str, object]:
    """About 60 samples at equal distances, counted back from the last."""
    stride = max(len(samples) // 60, 1)
    return {"length": len(samples), "stride": stride, "samples": samples.flip(0)[::stride]}


def decoded(name: str, rate: int, channels: int, seconds: float, codec: str) -> dict[str, object]:
    source = ("-f", "lavfi", "-i", f"{STEREO}:s={rate}:d={seconds}")
    ffmpeg(*source, "-ac", channels, "-c:a", codec, "-bitexact", "-metadata", "title=Tones", FOLDER / name)
    reader = ("-c:a", codec) if codec == "libopus" else ()
    raw = ffmpeg(*reader, "-i", FOLDER / name, "-f", "f32le", "-")
    mono = torch.frombuffer(bytearray(raw), dtype=torch.float32).view(-1, channels).mean(1)
    return summary(torchaudio.functional.resample(mono, rate, 16_000))


def resampled(rate: int) -> dict[str, object]:
    """A sweep through all frequencies. It is in float64, where torchaudio's filter has next to no rounding error."""
    length = 40_000
    index = torch.arange(length, dtype=torch.float64)
    sweep = torch.sin(index * index * (1.5 / length))
    return {"rate": rate, "input": length, **summary(torchaudio.functional.resample(sweep, rate, 16_000).float())}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    files = {name: decoded(name, *form) for name, form in FILES.items()}
    ffmpeg("-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono:d=14400", "-frame_size", 65_535, FOLDER / "hours.flac")
    write_answers("tasks/sounds", {"files": files, "rates": [resampled(rate) for rate in RATES]})
