// Prints a recording's transcript with timestamps, with a Whisper from `libtorch-node export`.
import { readFile } from 'node:fs/promises';
import { load } from 'libtorch-node';
import { transcriber } from 'libtorch-node/tasks';

const [file, recording] = process.argv.slice(2);
if (!file || !recording) throw new Error('Give a model file, and then a WAV, MP3, FLAC, Ogg or WebM file.');

const { segments } = await transcriber(await load(file)).transcribe(await readFile(recording));
for (const { start, end, text } of segments) console.log(`${start.toFixed(2)} to ${end.toFixed(2)}:${text}`);
