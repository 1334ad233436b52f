// Native tensors with a row for each generation of a batch, and with room to spare.
import { keep, overwrite } from '../bridge/kept.js';
import { DTYPE_INFO, type DType, elementCount } from '../values/tensor/dtypes.js';
import type { KeptTensor } from '../values/tensor/kept.js';
import type { Assembly } from '../values/tree/value.js';

/** One tensor of a store. Its rows are on axis 0, and its columns, which are tokens, on `axis`. */
export interface Layout {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Undefined where every row has the same size. */
  readonly axis: number | undefined;
}

/** One row of each tensor, cut to the row's own columns. */
export interface Row {
  readonly tensors: readonly KeptTensor[];
  readonly length: number;
}

/** Spare columns are a share of those in use, so that growing costs a constant time for each token. */
const SPARE_SHARE = 0.25;
const MIN_SPARE_COLUMNS = 64;

/**
 * Rows that grow, as a key-value cache's do, all end at one column. A step then writes that column for all of them, and
 * a shorter row looks padded on the left. Rows that do not grow all start at column 0. Padding is zero, since even a
 * masked NaN would spread. Joining and leaving copy one row; only running out of room copies them all.
 */
export class RowStore {
  #tensors: KeptTensor[] = [];
  #lengths: number[] = [];
  #rows = 0;
  #columns = 0;
  /** The column after the last that is in use. */
  #end = 0;

  constructor(
    private readonly layouts: readonly Layout[],
    private readonly grows: boolean,
    private readonly maxRows: number,
    private readonly device: string,
  ) {}

  get lengths(): readonly number[] {
    return this.#lengths;
  }

  get longest(): number {
    return Math.max(0, ...this.#lengths);
  }

  get bytes(): number {
    const size = ({ dtype, shape }: KeptTensor) => elementCount(shape) * DTYPE_INFO[dtype].Data.BYTES_PER_ELEMENT;
    return this.#tensors.reduce((sum, tensor) => sum + size(tensor), 0);
  }

  /** Starts with one row, and takes over its tensors. An empty row needs none. */
  adopt({ tensors, length }: Row): void {
    this.#tensors = [...tensors];
    this.#lengths = [length];
    this.#rows = 1;
    this.#columns = length;
    this.#end = length;
  }

  row(index: number): Row {
    const length = this.#lengths[index] as number;
    return { tensors: this.#cut(index, 1, this.#startOf(length), length), length };
  }

  /** Views of all rows, with `added` columns for a step to write. Call `reserve` first. */
  window(added = 0): KeptTensor[] {
    const { longest } = this;
    return this.#cut(0, this.#lengths.length, this.#startOf(longest), longest + added);
  }

  async reserve(columns: number): Promise<void> {
    if (this.#end + columns > this.#columns) await this.#rebuild(this.#allRows(), columns);
  }

  /** Says that a step has written this many columns. */
  advance(columns: number): void {
    this.#end += columns;
    this.#lengths = this.#lengths.map((length) => length + columns);
  }

  /** Copies the row. */
  async add(row: Row): Promise<void> {
    const count = this.#lengths.length;
    if (count === this.#rows || row.length > this.#end) return this.#rebuild([...this.#allRows(), row], 0);
    await this.#place(row, count);
    this.#lengths.push(row.length);
  }

  /** The last row takes its place. */
  async remove(index: number): Promise<void> {
    const last = this.#lengths.length - 1;
    if (index < last) await this.#place(this.row(last), index);
    this.#lengths[index] = this.#lengths[last] as number;
    this.#lengths.pop();
  }

  dispose(): void {
    for (const tensor of this.#tensors.splice(0)) tensor.dispose();
  }

  #startOf(length: number): number {
    return this.grows ? this.#end - length : 0;
  }

  #allRows(): Row[] {
    return this.#lengths.map((_, index) => this.row(index));
  }

  #cut(firstRow: number, rows: number, firstColumn: number, columns: number): KeptTensor[] {
    return this.#tensors.map((tensor, index) => {
      const layout = this.layouts[index] as Layout;
      const sizes = along(layout, layout.shape, rows, columns);
      return tensor.cut(offsetsAt(layout, firstRow, firstColumn), sizes);
    });
  }

  #place({ tensors, length }: Row, index: number): Promise<void> {
    const padding = this.#cut(index, 1, this.grows ? 0 : length, this.#end - length);
    return overwrite(padding, this.#cut(index, 1, this.#startOf(length), length), [...tensors], this.device);
  }

  async #rebuild(rows: readonly Row[], added: number): Promise<void> {
    const end = Math.max(...rows.map(({ length }) => length));
    const spare = Math.max(MIN_SPARE_COLUMNS, Math.floor((end + added) * SPARE_SHARE));
    const columns = this.grows ? end + added + spare : end;
    const capacity = Math.min(2 ** Math.ceil(Math.log2(rows.length)), this.maxRows);
    const assemblies = this.layouts.map((layout, index): Assembly => {
      const parts = rows.flatMap(({ tensors, length }, row) => {
        const tensor = tensors[index];
        return tensor ? [{ tensor, offsets: offsetsAt(layout, row, this.grows ? end - length : 0) }] : [];
      });
      const shape = along(layout, layout.shape, capacity, columns);
      return { kind: 'assembly', dtype: layout.dtype, shape, fill: 0, parts };
    });
    const tensors = await keep(assemblies, this.device);
    this.dispose();
    this.#tensors = tensors;
    this.#lengths = rows.map(({ length }) => length);
    this.#rows = capacity;
    this.#columns = columns;
    this.#end = end;
  }
}

function along({ axis }: Layout, others: readonly number[], ofRows: number, ofColumns: number): number[] {
  return others.map((other, index) => (index === 0 ? ofRows : index === axis ? ofColumns : other));
}

function offsetsAt(layout: Layout, row: number, column: number): number[] {
  return along(layout, Array(layout.shape.length).fill(0), row, column);
}
