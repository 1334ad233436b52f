// Raw text, pictures and sound over the Open Inference Protocol.
import { expect, test } from 'vitest';
import { tokenizer } from '../../../dist/generate/index.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import { sound, wavFile } from '../../tasks/sound.js';
import { open, picture, pictureAnswers, plain, rounding, taskFile, textAnswers } from '../../tasks/support.js';
import { startGrpc } from '../grpc/support.js';
import { expectRefusal, input, inputsOf, outputsOf, start } from '../support.js';

const { texts, query } = textAnswers;
const bytes = (name, ...data) => input(name, 'BYTES', [data.length], data);
const byName = (reply) => Object.fromEntries(outputsOf(reply).map(({ name, data }) => [name, data]));
const column = (items, key) => items.map((item) => item[key]);
const withLength = (file) => Buffer.concat([Buffer.from(Uint32Array.of(file.length).buffer), file]);

function sendFile(client, model, name, file, parameters = {}) {
  const block = withLength(file);
  const inputs = [{ name, datatype: 'BYTES', shape: [1], parameters: { binary_data_size: block.length } }];
  return client.inferBinary(model, { inputs, parameters }, block);
}

test('an embedder takes texts on both routes, and still takes token ids', async () => {
  const client = await start(taskFile('prompted'));
  const expected = plain(textAnswers.embedders.prompted.prompts.document);
  const parameters = { prompt_name: 'document', truncate: true };
  const reply = await client.infer('prompted', [bytes('text', ...texts)], { parameters });
  expect(outputsOf(reply)).toMatchObject([{ name: 'embedding', datatype: 'FP32', shape: [texts.length, 64] }]);
  expectClose(byName(reply).embedding, expected.flat(), rounding);
  const flat = await client.post('/v2/models/prompted/generate', JSON.stringify({ text: texts[0], ...parameters }));
  expectClose(flat.json.embedding, expected[0], rounding);
  expect(await client.metric('nv_inference_request_success')).toBe(2);
  expect(await client.metric('nv_inference_exec_count')).toBeGreaterThan(1);

  const ids = inputsOf(tokenizer(await open('prompted')).inputs(texts[0]));
  expect(outputsOf(await client.infer('prompted', ids))).toMatchObject([{ shape: [1, 64] }]);
});

test("a reranker, a classifier and a tagger give Python's answers, with offsets in code points", async () => {
  const client = await start(['reranker', 'sentiment', 'entities'].map(taskFile));
  const parameters = { truncate: true };
  const ranked = await client.infer('reranker', [bytes('query', query), bytes('passages', ...texts)], { parameters });
  expectClose(byName(ranked), { scores: textAnswers.rerankers.reranker }, rounding);

  const best = textAnswers.sentiment.texts.flatMap((labels) => labels.slice(0, 2));
  const labelled = await client.infer('sentiment', [bytes('text', ...texts)], {
    parameters: { ...parameters, top_k: 2 },
  });
  expectClose(byName(labelled), { labels: column(best, 'label'), scores: column(best, 'score') }, rounding);

  const { text, entities } = textAnswers.entities[1];
  const found = byName(await client.infer('entities', [bytes('text', text)]));
  expect(found.labels).toEqual(column(entities, 'label'));
  expect(found.starts.map((start, at) => [...text].slice(start, found.ends[at]).join(''))).toEqual(
    column(entities, 'text'),
  );
});

test('a picture comes as binary data, as base64 in JSON, or over gRPC', async () => {
  const client = await startGrpc(['vit', 'detr'].map(taskFile));
  const [file, labels] = [picture('turned6.jpg'), column(pictureAnswers.vit['turned6.jpg'], 'label')];
  expect(byName(await sendFile(client, 'vit', 'image', file)).labels).toEqual(labels);
  expect(byName(await client.infer('vit', [bytes('image', file.toString('base64'))])).labels).toEqual(labels);
  const inputs = [{ name: 'image', datatype: 'BYTES', shape: [1] }];
  const answer = await client.grpc.infer({ model_name: 'vit', inputs, raw_input_contents: [withLength(file)] });
  expect(Buffer.from(answer.raw_output_contents[0])).toEqual(
    Buffer.concat(labels.map((each) => withLength(Buffer.from(each)))),
  );

  const { boxes } = byName(await sendFile(client, 'detr', 'image', file, { threshold: 0 }));
  expect(boxes).toEqual(pictureAnswers.detr['turned6.jpg'].flatMap(({ box }) => Object.values(box)));
});

test('a Whisper takes a WAV file of any length', async () => {
  const { length, seed, transcript } = readAnswers('tasks/transcriber').whisper[4];
  const reply = await sendFile(await start(taskFile('whisper')), 'whisper', 'audio', wavFile(sound(length, seed)));
  expect(byName(reply)).toMatchObject({ text: [transcript.text], texts: column(transcript.segments, 'text') });
});

test('bad raw input is a 400 in the words of the request', async () => {
  const client = await start(['prompted', 'vit', 'sentiment'].map(taskFile));
  expectRefusal(await client.infer('sentiment', [bytes('text', 'a', texts.at(-1))]), 400, /^text\[1\] has \d+ tokens/);
  const embed = (inputs, rest = {}) => client.infer('prompted', inputs, rest);
  expectRefusal(await embed([bytes('text', texts.at(-1))]), 400, /reads at most 48/);
  expectRefusal(await embed([bytes('text', 'a')], { parameters: { prompt_name: 'x' } }), 400, /^prompt_name: /);
  expectRefusal(
    await embed([bytes('text', 'a')], { parameters: { normalize: true } }),
    400,
    /"normalize" is not applied/,
  );
  expectRefusal(await embed([bytes('text', 'a')], { outputs: [{ name: 'vector' }] }), 400, /no output "vector"/);
  expectRefusal(await embed([bytes('text', 'a'), input('input_ids', 'INT64', [1], [1])]), 400, /no input "input_ids"/);
  expectRefusal(await embed([bytes('text', ...Array(2049).fill(''))]), 413, /limit is 2048/);
  expectRefusal(await sendFile(client, 'prompted', 'text', Buffer.from([0xff])), 400, /not UTF-8/);
  expectRefusal(await client.infer('vit', [bytes('image', 'http://127.0.0.1/cat.jpg')]), 400, /not a file of a format/);
});
