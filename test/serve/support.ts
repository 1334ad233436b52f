import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { serve } from '../../dist/serve/index.js';
import { modelPath, temporaryFolder } from '../helpers/index.js';

const DTYPES = { FP32: 'float32', INT64: 'int64' };

export const file = (name: string) => modelPath(`serve/${name}`);
export const rankerConfig = readFileSync(file('ranker.pbtxt'), 'utf8');

export const input = (name, datatype, shape, data) => ({ name, datatype, shape, data });
export const floats = (name, ...data) => input(name, 'FP32', [data.length], data);
export const turns = (count: number) => [input('turns', 'INT64', [1], [count])];

let turnsPerMs: number | undefined;

/** How many turns keep the busy model, or the tally, running for at least about this long. */
export async function turnsFor(milliseconds: number): Promise<number> {
  if (turnsPerMs === undefined) {
    const model = await load(file('busy'), { device: 'cpu' });
    // The best of many, since the first rounds may have to touch fresh memory.
    const rates = Array.from({ length: 30 }, () => {
      const start = performance.now();
      model.forwardSync([500n]);
      return 500 / (performance.now() - start);
    });
    turnsPerMs = Math.max(...rates);
    await model.dispose();
  }
  return Math.ceil(turnsPerMs * milliseconds);
}

/** An input or output of a config. */
export const entry = (side, name, dims = '-1', rest = '', type = 'FP32') =>
  `${side} { name: "${name}" data_type: TYPE_${type} dims: [${dims}] ${rest} }\n`;
export const entries = (side, ...names) => names.map((name) => entry(side, name)).join('');
export const echo = { model: 'echo' };

export const until = (read, value) =>
  vi.waitFor(async () => expect(await read()).toEqual(value), { timeout: 20_000, interval: 5 });

/** The files of a JavaScript step, for `writeTree`. */
export const stepFiles = (name, source, config = '') => ({
  [`${name}/1/model.mjs`]: source,
  [`${name}/config.pbtxt`]: `backend: "javascript"\n${config}`,
});

/** The config of an ensemble. Each step is its model's name, its input map and its output map. */
export function ensembleOf(tensors: string, ...steps): string {
  const map = (field, pairs) =>
    Object.entries(pairs)
      .map(([key, value]) => `${field} { key: "${key}" value: "${value}" }`)
      .join(' ');
  const listed = steps.map(
    ([name, inputs, outputs, version = -1]) =>
      `step { model_name: "${name}" model_version: ${version} ${map('input_map', inputs)} ${map('output_map', outputs)} }`,
  );
  return `platform: "ensemble" ${tensors} ensemble_scheduling { ${listed.join('\n')} }`;
}

export function inputOf(name: string, value) {
  const { dtype, shape, data } = value.toJSON();
  return input(name, dtype === 'int64' ? 'INT64' : 'FP32', shape, data);
}

export const inputsOf = (columns) => Object.entries(columns).map(([name, value]) => inputOf(name, value));
export const tensorOf = ({ datatype, shape, data }) => tensor(data, shape, DTYPES[datatype]);

/** Writes files below a folder. A value is text, bytes, or `{ model }` for a copy of a test model. */
export function writeTree(files, folder = temporaryFolder()): string {
  for (const [name, content] of Object.entries<{ model?: string }>(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (content.model) copyFileSync(file(content.model), path);
    else writeFileSync(path, content);
  }
  return folder;
}

export function clientOf(url: string) {
  async function send(path: string, init = {}) {
    const response = await fetch(url + path, init);
    const bytes = Buffer.from(await response.arrayBuffer());
    const jsonLength = Number(response.headers.get('inference-header-content-length') ?? bytes.length);
    const text = bytes.toString('utf8', 0, jsonLength);
    return {
      status: response.status,
      headers: response.headers,
      text,
      blocks: bytes.subarray(jsonLength),
      get json() {
        return JSON.parse(text);
      },
    };
  }
  const post = (path, body = '', headers = {}) => send(path, { method: 'POST', body, headers });
  return {
    url,
    send,
    post,
    status: async (path) => (await send(`/v2/${path}`)).status,
    index: async () => (await post('/v2/repository/index')).json,
    infer: (model, inputs, rest = {}) => post(`/v2/models/${model}/infer`, JSON.stringify({ inputs, ...rest })),
    inferBinary(model, document, ...blocks) {
      const json = Buffer.from(JSON.stringify(document));
      const headers = { 'Inference-Header-Content-Length': json.length };
      return post(`/v2/models/${model}/infer`, Buffer.concat([json, ...blocks]), headers);
    },
    /** The value of the first series of a metric that starts so. */
    async metric(start: string) {
      const full = start.startsWith('nv_') ? start : `libtorch_node_${start}`;
      const line = (await send('/metrics')).text.split('\n').find((each) => each.startsWith(full));
      return Number(line?.split(' ').at(-1) ?? 0);
    },
  };
}

export async function open(paths, options = {}) {
  const lines: string[] = [];
  const server = await serve(paths, { port: 0, log: (line) => lines.push(line), ...options });
  return { ...clientOf(server.url), server, lines };
}

/** A server that closes when the current test ends. */
export async function start(paths, options = {}) {
  const running = await open(paths, options);
  onTestFinished(() => running.server.close());
  return running;
}

/** A server of one model named m, with this config. */
export function startConfigured(model: string, config: string, files = {}, options = {}) {
  const folder = writeTree({ 'm/1/model.pt': { model }, 'm/config.pbtxt': config, ...files });
  return start(folder, options);
}

export function expectRefusal(reply, status: number, ...words: (string | RegExp)[]): void {
  expect(reply.status, reply.text).toBe(status);
  expect(Object.keys(reply.json)).toEqual(['error']);
  for (const each of words) expect(reply.json.error).toMatch(each);
}

export function outputsOf(reply) {
  expect(reply.status, reply.text).toBe(200);
  return reply.json.outputs;
}
