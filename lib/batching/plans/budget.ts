/** The manual promises 5%. A check's cost is known only once it is paid, so the aim is a little lower. */
const SHARE_OF_RUN_TIME = 0.04;

/** Enough for the first dozen plans, which must be verified before there is any run time to pay for them. */
const FREE_CALLS = { results: 120, watched: 320 };

/** Keeps verification to a small share of run time. What it cannot afford to verify runs unmerged. */
export class Budget {
  /** Requests served so far. A doubted plan is set aside for a number of requests, not for a time. */
  served = 0;
  #freeCalls: number;
  #creditMs = 0;
  #lastCheckMs = 0;

  constructor(watches: boolean) {
    this.#freeCalls = watches ? FREE_CALLS.watched : FREE_CALLS.results;
  }

  get affordsRecheck(): boolean {
    return this.#creditMs >= this.#lastCheckMs;
  }

  get affordsNewCheck(): boolean {
    return this.#freeCalls > 0 || this.affordsRecheck;
  }

  ran(requests: number, ms: number): void {
    this.served += requests;
    this.#creditMs += ms * SHARE_OF_RUN_TIME;
  }

  checked(calls: number, ms: number, isRecheck: boolean): void {
    if (!isRecheck && this.#freeCalls > 0) this.#freeCalls -= calls;
    else this.#creditMs -= ms;
    if (calls > 1) this.#lastCheckMs = ms;
  }
}
