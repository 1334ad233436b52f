// The worst difference between results and Python's, at each path.
import { inspect } from 'node:util';
import { getOrInsert, sameItems } from '../support/objects.js';
import { formatShape, shorten } from '../support/text.js';
import { formatPath, type Step } from '../values/schema/paths.js';
import { DTYPE_INFO } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { openResult, stepOfKey } from '../values/tree/walk.js';
import type { Tolerance } from './precision.js';

export interface Finding {
  /** The path of a result, or the name of another thing that was compared. */
  subject: string;
  /** For numbers, the worst difference as a share of the largest value that Python gave there. */
  difference?: number;
  /** What was found, unless the answers are the same. */
  detail?: string;
  passed: boolean;
}

interface Worst {
  gap: number;
  gapAt: string;
  largest: number;
  /** Something other than a float differs. It is `wrong` unless coarse rounding could explain it. */
  tipped?: string;
  wrong?: string;
}

const show = (value: unknown) => shorten(inspect(value, { breakLength: Infinity }), 200);
const kindOf = (value: unknown) =>
  value === null ? 'null' : Tensor.isTensor(value) ? 'tensor' : Array.isArray(value) ? 'list' : typeof value;
const describe = ({ dtype, shape }: Tensor) => `${dtype} ${formatShape(shape)}`;
const isExact = ({ dtype }: Tensor) => !['float', 'complex'].includes(DTYPE_INFO[dtype].category);
/** The elements of a half-precision tensor are stored as their bits. */
const numbersOf = (tensor: Tensor) =>
  (/float16$/.test(tensor.dtype) ? tensor.flatten().toArray() : tensor.data) as ArrayLike<number>;

export class Differences {
  readonly #worst = new Map<string, Worst>();

  /** With `onlyForm`, values are left alone. */
  constructor(private readonly onlyForm = false) {}

  /** `where` names the call, as in "example 2, in a batch". */
  add(actual: unknown, expected: unknown, steps: Step[], where: string): void {
    const wanted = openResult(expected);
    const given = wanted && openResult(actual);
    if (wanted && given && (wanted.holder !== 'array' || wanted.entries.length === given.entries.length)) {
      const [ours, theirs] = [given, wanted].map(
        ({ entries }) => new Map(entries.map(([key, item]) => [String(key), item])),
      );
      for (const [key] of [...wanted.entries, ...given.entries.filter(([each]) => !theirs?.has(String(each)))]) {
        // torch.export leaves out the fields of a dataclass that are None.
        this.add(ours?.get(String(key)) ?? null, theirs?.get(String(key)) ?? null, [...steps, stepOfKey(key)], where);
      }
      return;
    }
    const worst = getOrInsert(this.#worst, formatPath(steps), (): Worst => ({ gap: 0, gapAt: '', largest: 0 }));
    const found = (ours: string, theirs: string) => `${where} gives ${ours}, and Python ${theirs}`;
    if (Tensor.isTensor(actual) && Tensor.isTensor(expected)) {
      const isAlike = isExact(expected) ? actual.dtype === expected.dtype : !isExact(actual);
      if (!isAlike) worst.wrong ??= found(describe(actual), describe(expected));
      else if (!sameItems(actual.shape, expected.shape)) worst.tipped ??= found(describe(actual), describe(expected));
      else if (!this.onlyForm)
        this.#addNumbers(numbersOf(actual), numbersOf(expected), isExact(expected), worst, where);
    } else if (kindOf(actual) !== kindOf(expected)) {
      worst.wrong ??= found(show(actual), show(expected));
    } else if (typeof expected === 'number' && !this.onlyForm) {
      this.#addNumbers(
        [actual as number],
        [expected],
        Number.isInteger(expected) && Number.isInteger(actual),
        worst,
        where,
      );
    } else if (actual !== expected && !this.onlyForm) {
      worst.tipped ??= found(show(actual), show(expected));
    }
  }

  #addNumbers(
    actual: ArrayLike<number>,
    expected: ArrayLike<number>,
    mustEqual: boolean,
    worst: Worst,
    where: string,
  ): void {
    for (let index = 0; index < expected.length; index++) {
      const [ours, theirs] = [actual[index] as number, expected[index] as number];
      if (!mustEqual && Number.isFinite(theirs)) worst.largest = Math.max(worst.largest, Math.abs(theirs));
      if (ours === theirs || Object.is(ours, theirs)) continue;
      const gap = mustEqual ? NaN : Math.abs(ours - theirs);
      if (Number.isFinite(gap)) {
        if (gap > worst.gap) Object.assign(worst, { gap, gapAt: where });
      } else {
        const element = expected.length > 1 ? ` as element ${index}` : '';
        worst[mustEqual ? 'tipped' : 'wrong'] ??= `${where} gives ${ours}${element}, and Python ${theirs}`;
      }
    }
  }

  findings({ share, mayTip }: Tolerance): Finding[] {
    return Array.from(this.#worst, ([subject, { gap, gapAt, largest, tipped, wrong }]) => {
      const difference = gap === 0 ? 0 : gap / largest;
      const isClose = difference <= share;
      const off =
        gap > 0
          ? `${gapAt} is off by ${gap.toPrecision(2)}, where the values reach ${largest.toPrecision(2)}`
          : undefined;
      const detail = wrong ?? (isClose ? (tipped ?? off) : off);
      const passed = isClose && wrong === undefined && (mayTip || tipped === undefined);
      return { subject, ...(largest + gap > 0 && { difference }), ...(detail && { detail }), passed };
    });
  }
}
