import assert from 'node:assert/strict';
import { load, type Tensor, TorchError } from '../../dist/index.js';
import { assertAllFreed, assertLevelsOff, modelFile } from './watch.js';

const CALLERS = 64;

/** A million calls of every style from many callers at once, with failures and aborts among them. */
export async function soakCalls(): Promise<void> {
  const roots = await load<unknown[], Tensor>(modelFile('modules/failing'), { device: 'cpu', concurrency: 2 });
  const containers = await load(modelFile('values/containers'), { device: 'cpu' });
  const echo = containers.method('any_echo');
  const batcher = roots.batcher();
  const tally = { answered: 0, failed: 0, aborted: 0 };

  // The model takes square roots, so each caller's answer is its own number.
  const square = (id: number) => Float64Array.of(id * id);
  const answers = (id: number, result: Tensor | undefined) => {
    assert.equal(Math.round(result?.item<number>() ?? NaN), id);
    tally.answered++;
  };
  const fails = async (pending: Promise<unknown>, code: string) => {
    await assert.rejects(pending, (error) => error instanceof TorchError && error.code === code);
    tally.failed++;
  };
  // A late abort races with the answer, and either may win.
  const aborts = async (runner: Pick<typeof batcher, 'run'>, id: number, when: (abort: () => void) => unknown) => {
    const controller = new AbortController();
    const pending = runner.run([square(id)], { signal: controller.signal });
    when(() => controller.abort(id));
    const aborted = (reason: unknown) => {
      assert.equal(reason, id);
      tally.aborted++;
    };
    await pending.then((result) => answers(id, result), aborted);
  };

  type Style = (id: number) => unknown;
  const weighted: [number, Style][] = [
    [100, async (id) => answers(id, await batcher.call(square(id)))],
    [50, async (id) => answers(id, await roots.forward(square(id)))],
    [10, async (id) => answers(id, await roots.run({ x: square(id) }))],
    [10, (id) => answers(id, roots.forwardSync(square(id)))],
    [2, async (id) => answers(id, (await roots.batch([[square(1)], [square(id)]]))[1])],
    [
      17,
      async (id) => {
        const value = { id, words: [`${id}`, null], large: new Float64Array(1024).fill(id) };
        const { large, ...rest } = (await echo.call(value)) as { large: Tensor };
        assert.deepEqual([rest, large.data.at(-1)], [{ id, words: value.words }, id]);
        tally.answered++;
      },
    ],
    [1, () => fails(roots.forward([-1]), 'ERR_TORCH_EXECUTION')],
    [
      1,
      (id) =>
        fails(
          id % 8 ? batcher.call('text') : batcher.call(Float64Array.of(-1)),
          id % 8 ? 'ERR_TORCH_ARGUMENT' : 'ERR_TORCH_EXECUTION',
        ),
    ],
    [2, (id) => aborts(roots, id, queueMicrotask)],
    [2, (id) => aborts(roots, id, setImmediate)],
    [2, (id) => aborts(batcher, id, queueMicrotask)],
    [2, (id) => aborts(batcher, id, setImmediate)],
  ];
  const styles = weighted.flatMap(([weight, style]) => Array<Style>(weight).fill(style));

  let started = 0;
  await assertLevelsOff('mixed calls', 1_000_000, 24, async (count) => {
    const end = started + count;
    const caller = async () => {
      // The stride shares no factor with the number of styles, so it visits them all, well mixed.
      while (started < end) await styles[(++started * 37) % styles.length]?.(started);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
  });

  const { requests, modelCalls, queued } = batcher.stats();
  console.log(`${JSON.stringify(tally)}; the batcher served ${requests} in ${modelCalls} model calls`);
  assert.equal(tally.answered + tally.failed + tally.aborted, started);
  assert(tally.failed > 0 && tally.aborted > 0 && modelCalls < requests && queued === 0);
  await Promise.all([batcher.close(), roots.dispose(), containers.dispose()]);
  await assertAllFreed();
}
