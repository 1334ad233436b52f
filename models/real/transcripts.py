# environment: vision
"""What transformers' pipeline makes of long speeches by espeak-ng, which must be on PATH."""

import subprocess
import wave
from typing import Any

import torch
import torchaudio
import transformers

from models.real._shared import OUTPUT
from models.real.generation import ARTICLE, STORY
from models.support import write_answers
from models.tasks._transcripts import transcript_of

ENGLISH = (
    f"{ARTICLE} {STORY} Most of the passengers went below for coffee, but a few stayed on deck to watch the birds. "
    "By noon the wind had turned, and the captain said that they would be an hour late. Nobody seemed to mind. "
    "The children played cards, an old man read his newspaper twice, and the island came slowly out of the mist. "
    "When they landed, the bus was still waiting, and the driver was asleep."
)
GERMAN = (
    "Guten Morgen. Heute fahren wir mit dem Zug nach Berlin. Die Reise dauert ungefähr vier Stunden. Am Bahnhof "
    "kaufen wir Brot, Käse und eine Zeitung. Das Wetter ist kalt, aber die Sonne scheint. Meine Schwester wohnt seit "
    "drei Jahren in der Stadt. Sie arbeitet in einem Krankenhaus und hat nur wenig Zeit. Am Abend gehen wir zusammen "
    "in ein kleines Restaurant. Danach wollen wir ein Konzert hören. Morgen besuchen wir ein Museum, und wenn es "
    "nicht regnet, machen wir einen langen Spaziergang am Fluss. Die Kinder freuen sich vor allem auf den Zoo. Dort "
    "gibt es Elefanten, Löwen und viele bunte Vögel. Am Sonntag müssen wir leider wieder nach Hause fahren, denn am "
    "Montag beginnt die Schule. Im Sommer kommt meine Schwester dann zu uns auf das Land. Wir haben einen großen "
    "Garten mit alten Bäumen. Dort kann man den ganzen Tag im Schatten sitzen und ein gutes Buch lesen. Vielen Dank "
    "und auf Wiedersehen."
)


def record(name: str, voice: str, text: str, rate: int, channels: int) -> dict[str, Any]:
    """Writes a WAV file, and gives its samples as the pipeline takes them."""
    spoken = subprocess.run(["espeak-ng", "--stdout", "-s", "150", "-v", voice, text], capture_output=True, check=True)
    samples = torch.frombuffer(bytearray(spoken.stdout[44:]), dtype=torch.int16) * 0.8
    samples = torchaudio.functional.resample(samples, 22_050, rate)
    tracks = torch.stack([samples / (1 + channel) for channel in range(channels)]).short()
    with wave.open(str(OUTPUT / name), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(tracks.T.numpy().tobytes())
    return {"raw": (tracks / 32768).numpy(), "sampling_rate": rate}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    pipeline = transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny", device="cpu")
    speeches = {
        "english.wav": ("en-us", ENGLISH, 16_000, 1),
        "german.wav": ("de", GERMAN, 16_000, 1),
        "stereo.wav": ("en-us", ENGLISH, 44_100, 2),
        "short.wav": ("de", GERMAN[:56], 16_000, 1),
        "hello.wav": ("en-us", STORY, 22_050, 1),
    }
    options = {"short.wav": {"language": "german", "task": "translate"}}
    answers = {}
    for name, speech in speeches.items():
        given = options.get(name, {})
        answers[name] = {"options": given, **transcript_of(pipeline, record(name, *speech), generate_kwargs=given)}
    write_answers(OUTPUT / "transcripts", answers)
