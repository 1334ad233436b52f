// Decides what the next step does for each generation. It changes nothing itself: engine.ts carries the decisions out.

/** What one generation needs. A column is the room for one token in a KV cache. */
export interface Demand {
  /** The tokens that the model could read now. 0 while the generation waits for something else. */
  readonly unread: number;
  /** Whether those are part of a prefill, and not the one token of a decode. */
  readonly isPrefill: boolean;
  /** The columns that all its tokens so far need, the columns that it has, and the most that it can ever need. */
  readonly columns: number;
  readonly capacity: number;
  readonly maxColumns: number;
  /** The bytes of a column, over all its beams, and those that do not depend on the columns. */
  readonly bytesPerColumn: number;
  readonly fixedBytes: number;
}

export interface Budget {
  /** For prefills. Decodes always run. */
  readonly tokens: number;
  readonly bytes: number;
}

export type Decision =
  /** Grow the cache to `capacity` columns, which then takes `bytes`, and read `count` tokens, which may be none. */
  | { readonly action: 'run'; readonly capacity: number; readonly bytes: number; count: number }
  /** Free the cache, and prefill again when there is room. */
  | { readonly action: 'preempt' }
  /** It does not fit even by itself. */
  | { readonly action: 'refuse'; readonly bytes: number };

/** Spare columns are a share of those in use, so that growing costs a constant time for each token. */
const SPARE_SHARE = 0.25;
const MIN_SPARE_COLUMNS = 32;

/** Memory goes to the oldest first, so the oldest always makes progress, and nothing overtakes one that is preempted. */
function shareMemory(demands: readonly Demand[], budget: number): Decision[] {
  let free = budget;
  return demands.map(({ unread, isPrefill, columns, capacity, maxColumns, bytesPerColumn, fixedBytes }): Decision => {
    const least = fixedBytes + columns * bytesPerColumn;
    if (least > budget) return { action: 'refuse', bytes: least };
    if (least > free) {
      free = -1;
      return { action: 'preempt' };
    }
    const grown = Math.min(columns + Math.max(Math.floor(columns * SPARE_SHARE), MIN_SPARE_COLUMNS), maxColumns);
    const affordable = Math.floor((free - fixedBytes) / Math.max(bytesPerColumn, 1));
    const granted = Math.max(Math.min(columns <= capacity ? capacity : grown, affordable), columns);
    const bytes = fixedBytes + granted * bytesPerColumn;
    free -= bytes;
    return { action: 'run', capacity: granted, bytes, count: isPrefill ? 0 : unread };
  });
}

/** `demands` are in the order of their arrival, and the decisions are in the same order. */
export function schedule(demands: readonly Demand[], budget: Budget): Decision[] {
  const decisions = shareMemory(demands, budget.bytes);
  const prefills = demands.flatMap(({ unread, isPrefill }, index) => {
    const decision = decisions[index];
    return decision?.action === 'run' && isPrefill && unread > 0 ? [{ unread, decision }] : [];
  });
  let left = budget.tokens;
  const grant = ({ unread, decision }: (typeof prefills)[number], most: number) => {
    const count = Math.min(unread - decision.count, most);
    decision.count += count;
    left -= count;
  };
  // The shortest prefills go first, which gives the lowest mean wait. The oldest gets half, so that it cannot starve.
  if (prefills[0]) grant(prefills[0], Math.ceil(left / 2));
  for (const prefill of prefills.toSorted((one, other) => one.unread - other.unread)) grant(prefill, left);
  return decisions;
}
