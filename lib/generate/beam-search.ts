// Beam search, with the rules of transformers' `generate`. It only keeps score: request.ts holds the beams' caches.
import type { Sample } from '../bridge/sampler.js';
import type { Settings } from './options.js';

/** One token of an answer, with what the model said of it. */
export interface Choice {
  readonly id: number;
  readonly logprob: number;
  readonly alternatives: Sample['alternatives'];
}

interface Beam {
  readonly choices: readonly Choice[];
  /** The sum of the choices' scores. For a finished beam it includes the length penalty. */
  readonly score: number;
}

export class BeamSearch {
  #running: Beam[] = [{ choices: [], score: 0 }];
  /** The best first. */
  #finished: Beam[] = [];
  #released = 0;

  constructor(
    private readonly settings: Settings,
    private readonly endTokens: readonly number[],
    private readonly maxTokens: number,
  ) {}

  get #width(): number {
    return this.settings.beams ?? 1;
  }

  /** How many tokens to consider. With this many, enough beams go on even if each also ends in every possible way. */
  get candidates(): number {
    return Math.max(2, 1 + this.endTokens.length) * this.#width;
  }

  /** Takes a sample for each running beam. Gives the beams that go on, which are none once the search is over. */
  advance(samples: readonly Sample[]): { parent: number; id: number }[] {
    const candidates = samples
      .flatMap(({ picks, alternatives }, parent) => {
        const before = (this.#running[parent] as Beam).score;
        return picks.map(({ id, score, rank, logprob }) => ({
          parent,
          choice: { id, logprob, alternatives },
          score: Math.fround(before + score),
          rank: before + rank,
        }));
      })
      .sort((one, other) => other.rank - one.rank)
      .slice(0, this.candidates)
      .sort((one, other) => other.score - one.score);
    const length = (this.#running[0] as Beam).choices.length + 1;
    const ends = ({ choice }: { choice: Choice }) => length >= this.maxTokens || this.endTokens.includes(choice.id);
    const extend = ({ parent, choice }: (typeof candidates)[number]) => [
      ...(this.#running[parent] as Beam).choices,
      choice,
    ];

    const ended = candidates.slice(0, this.#width).filter(ends);
    this.#finished.push(
      ...ended.map((each) => ({ choices: extend(each), score: this.#penalized(each.score, length) })),
    );
    this.#finished = this.#finished.sort((one, other) => other.score - one.score).slice(0, this.#width);
    const next = candidates.filter((each) => !ends(each)).slice(0, this.#width);
    const survivors = next[0] && this.#mayImprove(next[0].score, length) ? next : [];
    this.#running = survivors.map((each) => ({ choices: extend(each), score: each.score }));
    return survivors.map(({ parent, choice }) => ({ parent, id: choice.id }));
  }

  /** The tokens that have become certain since the last call: the winner is the best finished beam or a running one. */
  release(): readonly Choice[] {
    const [first, ...others] = [...this.#finished.slice(0, 1), ...this.#running];
    const from = this.#released;
    const isAgreed = (choice: Choice | undefined) =>
      choice && others.every(({ choices }) => choices[this.#released]?.id === choice.id);
    while (isAgreed(first?.choices[this.#released])) this.#released++;
    return first?.choices.slice(from, this.#released) ?? [];
  }

  #penalized(score: number, length: number): number {
    return score / length ** (this.settings.lengthPenalty ?? 1);
  }

  #mayImprove(bestRunning: number, length: number): boolean {
    const { earlyStopping = false, lengthPenalty = 1 } = this.settings;
    const worst = this.#finished[this.#width - 1];
    if (!worst) return true;
    const bestLength = earlyStopping === 'never' && lengthPenalty > 0 ? this.maxTokens : length;
    return earlyStopping !== true && this.#penalized(bestRunning, bestLength) > worst.score;
  }
}
