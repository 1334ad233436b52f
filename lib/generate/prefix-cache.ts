// The KV caches that later prompts may start from.
//
// A reused prefix shows in the time to the first token. If any prefix were reused, a caller could find another's prompt
// by guessing it token by token. So without a shared `cacheKey`, a prompt must hold a whole earlier prompt and its
// whole answer, which proves that the caller already knows them.
import { commonPrefixLength } from '../support/objects.js';
import type { KvCache } from './kv-cache.js';

/** A finished prompt and its answer. The prompt is the first `promptLength` tokens of the cache. */
export interface Turn {
  readonly promptLength: number;
  readonly answer: readonly number[];
  readonly answerText: string;
}

export interface Prefix {
  readonly cache: KvCache;
  readonly cacheKey: string | undefined;
  /** Each turn of the chat that the cache holds. */
  readonly turns: readonly Turn[];
}

export interface PrefixQuery {
  readonly tokens: readonly number[];
  readonly cacheKey: string | undefined;
  /** Whether the cache's columns are those that the model would compute for these tokens. */
  fits(cache: KvCache): boolean;
  readonly decode: ((ids: number[]) => string) | undefined;
}

export interface Match {
  readonly source: Prefix;
  readonly length: number;
}

/** A lookup goes through all of them. */
const MAX_PREFIXES = 256;

function holdsAnswer({ tokens, decode }: PrefixQuery, { promptLength, answer, answerText }: Turn): boolean {
  if (commonPrefixLength(answer, tokens.slice(promptLength, promptLength + answer.length)) === answer.length)
    return true;
  // A chat template may trim the answer, and its text may then be split into other tokens than the model chose.
  const text = answerText.trim();
  const following = tokens.slice(promptLength, promptLength + 2 * answer.length + 8);
  return text !== '' && decode !== undefined && decode(following).trimStart().startsWith(text);
}

function reusableLength(query: PrefixQuery, { cache, cacheKey, turns }: Prefix): number {
  if (cacheKey !== query.cacheKey || !query.fits(cache)) return 0;
  // The last token is always read, for its logits.
  const common = Math.min(commonPrefixLength(cache.tokens, query.tokens), query.tokens.length - 1);
  let length = common;
  if (cacheKey === undefined) {
    const turn = turns.findLast((each) => each.promptLength <= common && holdsAnswer(query, each));
    // After the answer comes the start of a later prompt, which the caller has not shown that it knows.
    length = turn ? Math.min(common, turn.promptLength + turn.answer.length) : 0;
  }
  // A recurrent state is known only after the last token.
  const mayCut = cache.state.length === 0 && cache.isFinite;
  return mayCut || length === cache.tokens.length ? length : 0;
}

export class PrefixCache {
  /** Those of finished generations, with the least recently used first. */
  readonly #idle = new Set<Prefix>();
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  /** The longest prefix beyond `known` tokens, among the idle caches and those of `running` generations. */
  find(query: PrefixQuery, running: readonly Prefix[] = [], known = 0): Match | undefined {
    let best: Match | undefined;
    for (const source of [...this.#idle, ...running]) {
      const length = reusableLength(query, source);
      if (length > known && length >= (best?.length ?? 0)) best = { source, length };
    }
    return best;
  }

  /** Takes over the cache. */
  add(prefix: Prefix): void {
    this.#idle.add(prefix);
    this.#bytes += prefix.cache.bytes;
  }

  /** Called once a match has been copied. A source that was copied whole lives on in the copy. */
  used({ source, length }: Match): void {
    if (length === source.cache.tokens.length) this.#remove(source);
    else if (this.#idle.delete(source)) this.#idle.add(source);
  }

  /** Frees the least recently used, except `spared`, until the others are within `bytes`. */
  trim(bytes: number, spared?: Prefix): void {
    for (const prefix of this.#idle) {
      if (this.#bytes <= bytes && this.#idle.size <= MAX_PREFIXES) return;
      if (prefix !== spared) this.#remove(prefix);
    }
  }

  #remove(prefix: Prefix): void {
    if (!this.#idle.delete(prefix)) return;
    this.#bytes -= prefix.cache.bytes;
    prefix.cache.clear();
  }
}
