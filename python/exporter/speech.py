"""The log-mel spectrogram that Whisper reads, so that the file takes a recording as it is."""

from typing import Any

import torch
import transformers
from torch import Tensor

from .archive import ANY, Archive, say
from .refusal import Refusal
from .source import Source
from .transcription import add_transcription


class Features(torch.nn.Module):
    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.samples, self.hop = extractor.n_samples, extractor.hop_length
        self.register_buffer("window", torch.hann_window(extractor.n_fft).clone())
        self.register_buffer("filters", torch.tensor(extractor.mel_filters, dtype=torch.float32).T.contiguous())

    def forward(self, audio: Tensor) -> dict[str, Tensor]:
        padded = torch.nn.functional.pad(audio, (0, self.samples - audio.shape[1]))
        spectrum = torch.stft(padded, len(self.window), self.hop, window=self.window, return_complex=True)
        decades = (self.filters @ spectrum[..., :-1].abs().square()).clamp(min=1e-10).log10()
        loudest = decades.amax((1, 2), keepdim=True)
        return {"input_features": (decades.maximum(loudest - 8) + 4) / 4}


def add_features(archive: Archive, extractor: Any) -> None:
    if extractor.dither:
        fix = "Set it to 0 in a copy of the model's folder."
        raise Refusal(f"The feature extractor sets dither, which adds random noise that the file would not. {fix}")
    # The maximum makes the file refuse a longer recording, which padding by a negative length would silently cut.
    samples = torch.export.Dim("samples", max=extractor.n_samples)
    archive.add("features", Features(extractor), {"audio": torch.randn(2, 999)}, {"audio": {0: ANY, 1: samples}})
    for length in (extractor.sampling_rate, extractor.n_samples):
        audio = torch.randn(1, length) / 10
        features = extractor(audio[0].numpy(), sampling_rate=extractor.sampling_rate, return_tensors="pt")
        archive.expect("features", {"audio": audio}, {"input_features": features["input_features"]})
    archive.manifest["audio"] = {
        "sampleRate": extractor.sampling_rate,
        "maxSamples": extractor.n_samples,
        "frameLength": extractor.n_fft,
        "hopLength": extractor.hop_length,
    }


def add_speech(archive: Archive, source: Source, model: Any) -> None:
    extractor = source.load(transformers.AutoFeatureExtractor) if source.has_processor("feature_extractor") else None
    if type(extractor) is not transformers.WhisperFeatureExtractor:
        say("Export does not know how this model's audio is prepared, so the file will take input_features only.")
        return
    add_features(archive, extractor)
    add_transcription(archive, model, extractor, source.tokenizer())
