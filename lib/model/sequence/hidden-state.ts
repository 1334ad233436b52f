import { types } from 'node:util';
import { addon, type StepOptions } from '../../bridge/addon.js';
import type { Handle } from '../../support/handles.js';
import { isPlainObject, remembered } from '../../support/objects.js';
import { checkerFor } from '../../values/check/checker.js';
import { CheckContext, type Checker } from '../../values/input/check-context.js';
import type { Field } from '../../values/schema/types.js';
import type { KeptTensor } from '../../values/tensor/kept.js';
import { keptIn } from '../../values/tree/kept-in.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import type { NativeModel } from '../core/native-model.js';

const checkers = new WeakMap<readonly Field[], Checker[]>();
const starts = new WeakMap<NativeModel, HiddenState>();

/** What a module's attributes hold for one sequence after some step. It never changes, so sequences can share it. */
export class HiddenState {
  /** As a step takes it. It has no items where the state is sealed. */
  readonly value: ItemList;
  readonly #sealed: Handle<'state'> | undefined;
  readonly #kept: KeptTensor[];
  #owners = 1;

  /** Takes over what a step gave as `self`: a record of the first fields, or a handle. */
  constructor(fields: readonly Field[], self: unknown) {
    const isOpen = isPlainObject(self) && !types.isExternal(self);
    this.#sealed = isOpen ? undefined : (self as Handle<'state'>);
    this.#kept = isOpen ? keptIn(self) : [];
    const checks = remembered(checkers, fields, () => fields.map(({ type }) => checkerFor(type)));
    const context = new CheckContext(undefined, false);
    const names = isOpen ? fields.map(({ name }) => name).filter((name) => Object.hasOwn(self, name)) : [];
    const items = names.map(
      (name, index): Value => (checks[index] as Checker)((self as Record<string, unknown>)[name], undefined, context),
    );
    this.value = { kind: 'tuple', names, items };
  }

  /** The state that the file holds. Release it like any other. */
  static start(model: NativeModel): HiddenState {
    let start = starts.get(model);
    if (!start) {
      const made = new HiddenState(model.stateFields, model.startState());
      model.onDispose.push(() => {
        // A sequence that was dropped never gives up its share, so only the collector can free this then.
        starts.delete(model);
        made.release();
      });
      starts.set(model, made);
      start = made;
    }
    return start.retain();
  }

  /** Whether batching can look into it, and it has every one of these fields. */
  covers(fields: readonly Field[]): boolean {
    return !this.#sealed && this.value.items.length === fields.length;
  }

  /** Fields that it lacks, because a method was opened since, start from the file's values. */
  stepOptions(fields: readonly Field[]): StepOptions {
    return { given: this.value.items.length, sealed: this.#sealed, wanted: fields.length };
  }

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners > 0) return;
    for (const kept of this.#kept) kept.dispose();
    if (this.#sealed) addon().release(this.#sealed);
  }
}
