import { join } from 'node:path';
import { inChild } from '../gpu/device.js';
import { temporaryFolder } from '../helpers/index.js';

const HELPERS = `
  const journal = (from = 0) => fs.readFileSync(process.env.FAKE_CUDA_JOURNAL, { encoding: 'latin1', flag: 'a+' })
    .split('\\n').slice(from, -1).map((line) => line.split(' '))
    .map(([thread, gpu, event, ...detail]) => ({ thread, gpu: Number(gpu), event, detail }));
  const during = async (action) => { const from = journal().length; await action(); return journal(from); };
  const tally = (events) => events.reduce((counts, { event }) => ({ ...counts, [event]: (counts[event] ?? 0) + 1 }), {});
  const repeat = async (count, action) => { for (let turn = 0; turn < count; turn++) await action(turn); };
  const warnings = [];
  process.emitWarning = (message, { code }) => warnings.push(code + ': ' + message);
  const mebibytes = () => torch.memory().devices[0].reserved / 2 ** 20;`;

/**
 * Like `inChild`, with the fake's switches. The code also has `journal()`, `during(action)`, which gives the events of
 * that action, `tally(events)`, `repeat(count, action)`, `warnings` and `mebibytes()`, the memory reserved.
 */
export function onFake(body: string, switches: Record<string, unknown> = {}, env = {}) {
  const named = Object.entries({ JOURNAL: join(temporaryFolder(), 'journal'), ...switches });
  return inChild(`${HELPERS}\n${body}`, {
    env: { ...env, ...Object.fromEntries(named.map(([name, value]) => [`FAKE_CUDA_${name}`, String(value)])) },
  });
}
