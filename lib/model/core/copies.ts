// Sharing calls among a model's copies on several devices.
import { hasCode, TorchError } from '../../support/errors.js';
import { innerTypes, type Type } from '../../values/schema/types.js';
import type { NativeModel } from './native-model.js';

/** Whether values of the type can hold a class instance, which only the copy that made it can accept. */
export function holdsClass(type: Type): boolean {
  return type.kind === 'class' || innerTypes(type).some(holdsClass);
}

/** The first of the candidates with the lowest load. */
export function leastBusy<T>(candidates: readonly T[], loadOf: (candidate: T) => number): T {
  return candidates.reduce((best, each) => (loadOf(each) < loadOf(best) ? each : best));
}

/** Load is measured against each copy's own concurrency, which a server's `instance_group` sets for each device. */
export function leastBusyCopy<Copy extends { readonly model: NativeModel }>(copies: readonly Copy[]): Copy {
  return leastBusy(copies, ({ model }) => model.pendingCalls / model.settings.concurrency);
}

/** Added to a copy's `pendingCalls` while it may be running an aborted call, which makes that copy the last choice. */
const ABORTED_CALL_WEIGHT = 2 ** 20;

const nextTurns = new WeakMap<NativeModel, number>();

/** The index of the copy for a new sequence. Copies take turns, skipping any that are lost or may be stuck. */
export function copyForNewSequence(first: NativeModel): number {
  const { copies } = first;
  const next = nextTurns.get(first) ?? 0;
  const inOrder = copies.map((_, step) => (next + step) % copies.length);
  const index = leastBusy(inOrder, (each) =>
    Math.floor((copies[each] as NativeModel).pendingCalls / ABORTED_CALL_WEIGHT),
  );
  nextTurns.set(first, index + 1);
  return index;
}

async function avoidUntilIdle(model: NativeModel): Promise<void> {
  model.pendingCalls += ABORTED_CALL_WEIGHT;
  await model.whenIdle([model]);
  model.pendingCalls -= ABORTED_CALL_WEIGHT;
}

export async function countPending(model: NativeModel, call: Promise<unknown>): Promise<unknown> {
  model.pendingCalls++;
  try {
    return await call;
  } catch (error) {
    // Calls on a lost device fail at once, so its copy would otherwise always look the least busy.
    if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) model.pendingCalls = Number.POSITIVE_INFINITY;
    // An error that is not a TorchError is an abort's reason. The promise rejects at once, but the call may run on.
    if (!(error instanceof TorchError) && model.first.copies.length > 1) void avoidUntilIdle(model);
    throw error;
  } finally {
    model.pendingCalls--;
  }
}
