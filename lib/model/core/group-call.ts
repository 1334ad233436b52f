// One call into the addon for a group of requests. native/engine/model/group.h is the other side.
import { Failed, type GroupRequest } from '../../batching/settings/target.js';
import { addon, type NativeCallOptions } from '../../bridge/addon.js';
import { type Failure, toError } from '../../bridge/failures.js';
import { perform } from '../../bridge/operations.js';
import { writeGroup } from '../../bridge/writer.js';
import type { LoweredCall } from '../../formats/common/contract.js';
import { onAbort } from '../../support/abort.js';
import type { Handle } from '../../support/handles.js';

export interface GroupCallee {
  readonly method: Handle<'method'>;
  /** The model that returned class instances belong to. */
  readonly owner: object;
  /** Throws for a request that the method cannot take. */
  lower(request: GroupRequest): LoweredCall;
  explain(failure: Failure, request: GroupRequest): Failure;
}

/** Text that is not UTF-8 comes as a Buffer. */
type RequestFailure = { index: number; code: Failure['code']; message: string | Buffer; scriptTrace: string | Buffer };

/** Whether `other` has every option of `one`, with the same value. A step's state is sent separately. */
function isSubset(one: object | undefined, other: object | undefined): boolean {
  for (const name in one) if (name !== 'state' && one[name as never] !== other?.[name as never]) return false;
  return true;
}

function areAlike(one: NativeCallOptions | undefined, other: NativeCallOptions | undefined): boolean {
  return one === other || (isSubset(one, other) && isSubset(other, one));
}

function start(callee: GroupCallee, calls: readonly LoweredCall[], stops: Handle<'stops'> | undefined) {
  // Reading an options object costs the addon more than a small request does, so neighbours share equal options.
  const options: (NativeCallOptions | undefined)[] = [];
  const choices = calls.map((call) =>
    options.length > 0 && areAlike(options.at(-1), call.options) ? options.length - 1 : options.push(call.options) - 1,
  );
  const hasSteps = options.some((each) => each?.kind === 'step');
  const states = hasSteps
    ? calls.map((call) => (call.options?.kind === 'step' ? call.options.state : null))
    : undefined;
  return perform(
    (ticket) => {
      const { tape, attachments } = writeGroup(calls, choices);
      return addon().callGroup(ticket, callee.method, tape, attachments, options, states, stops);
    },
    { owner: callee.owner },
  ) as Promise<unknown[]>;
}

/** Reads the requests before it returns. Resolves to a result or a `Failed` for each. */
export async function callGroup(callee: GroupCallee, requests: readonly GroupRequest[]): Promise<unknown[]> {
  const outcomes: unknown[] = new Array(requests.length);
  const calls: LoweredCall[] = [];
  /** For each call, the index of its request. */
  const origins: number[] = [];
  for (let index = 0; index < requests.length; index++) {
    try {
      calls.push(callee.lower(requests[index] as GroupRequest));
      origins.push(index);
    } catch (error) {
      outcomes[index] = new Failed(error);
    }
  }
  const requestOf = (call: number) => requests[origins[call] as number] as GroupRequest;
  const stops = requests.some(({ signal }) => signal) ? addon().newStopFlags(calls.length) : undefined;
  const listeners = (stops ? calls : []).map((_, call) => {
    const { signal } = requestOf(call);
    return signal && onAbort(signal, () => addon().stop(stops as Handle<'stops'>, call));
  });
  try {
    const results = await start(callee, calls, stops);
    for (const { index, code, message, scriptTrace } of results.pop() as RequestFailure[]) {
      const failure = {
        code,
        message: String(message),
        ...(scriptTrace.length > 0 && { scriptTrace: String(scriptTrace) }),
      };
      results[index] = new Failed(toError(callee.explain(failure, requestOf(index))));
    }
    for (let call = 0; call < calls.length; call++) {
      const { lift } = calls[call] as LoweredCall;
      const result = results[call];
      outcomes[origins[call] as number] =
        lift && result !== null && !(result instanceof Failed) ? lift(result) : result;
    }
    return outcomes;
  } finally {
    for (const stopListening of listeners) stopListening?.();
    if (stops) addon().release(stops);
  }
}
