// Sharing calls among a model's copies on several devices.
import { hasCode } from '../../support/errors.js';
import { type Type, typesInside } from '../../values/schema/types.js';
import type { NativeModel } from './native-model.js';

/** Each copy has compiled its classes for itself, and takes no other's instances. */
export function holdsClass(type: Type): boolean {
  return type.kind === 'class' || typesInside(type).some(holdsClass);
}

export function leastBusy<Copy extends { readonly model: NativeModel }>(copies: readonly Copy[]): Copy {
  return copies.reduce((best, copy) => (copy.model.pendingCalls < best.model.pendingCalls ? copy : best));
}

const nextTurns = new WeakMap<NativeModel, number>();

/** Which copy a new sequence lives on. They take turns, but for those whose device is lost. */
export function takeTurn(first: NativeModel): number {
  const { copies } = first;
  const next = nextTurns.get(first) ?? 0;
  const inOrder = copies.map((_, step) => (next + step) % copies.length);
  const place = inOrder.find((each) => Number.isFinite(copies[each]?.pendingCalls)) ?? 0;
  nextTurns.set(first, place + 1);
  return place;
}

export async function countPending(model: NativeModel, call: Promise<unknown>): Promise<unknown> {
  model.pendingCalls++;
  try {
    return await call;
  } catch (error) {
    // A lost device fails at once, and would otherwise seem the least busy for ever.
    if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) model.pendingCalls = Number.POSITIVE_INFINITY;
    throw error;
  } finally {
    model.pendingCalls--;
  }
}
