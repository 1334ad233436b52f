/** What is known when some requests wait to run together. */
export interface Outlook {
  /** The requests that have no answer yet. */
  readonly requests: number;
  readonly writesState: boolean;
  /** The plan has not failed, and takes requests like these. */
  readonly planFits: boolean;
  readonly verify: boolean;
  /** The plan's evidence covers every situation among these requests. */
  readonly covered: boolean;
  /** Another batch is checking the plan now. */
  readonly checking: boolean;
  /** These requests have been through a check already. */
  readonly checked: boolean;
  readonly dueForCheck: boolean;
  readonly affordsCheck: boolean;
}

export type NextStep = 'alone' | 'regroup' | 'wait' | 'check' | 'merge';

/** The whole policy of a running batch. docs/internals/batching.md draws it. */
export function nextStep(now: Outlook): NextStep {
  if (now.requests < 2 || now.writesState) return 'alone';
  if (!now.planFits) return 'regroup';
  if (!now.verify) return 'merge';
  if (now.covered) return now.dueForCheck && !now.checked && !now.checking ? 'check' : 'merge';
  if (now.checking) return 'wait';
  // A check that showed nothing would show nothing again.
  return now.affordsCheck && !now.checked ? 'check' : 'alone';
}
