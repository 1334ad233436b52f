import { dirname } from 'node:path';
import type { Source } from '../config/sources.js';
import { ProtocolError, quote, withoutPaths } from '../protocol/errors.js';
import type { InferRequest } from '../protocol/messages.js';
import { endsWithin, Pending } from '../protocol/waiting.js';
import { FREEING_MS, type Refusal } from './rollout.js';
import type { ServedVersion } from './served-version.js';

/** One model name, with the versions that serve it and the versions that were refused. */
export class RegisteredModel {
  /** In ascending order. These versions keep serving while new ones load, and if the new ones fail. */
  versions: readonly ServedVersion[] = [];
  /** Versions that have been replaced, and still have requests or sequences to finish. */
  readonly retiring = new Set<ServedVersion>();
  refusals: readonly Refusal[] = [];
  /** How many refusals there have been. */
  refused = 0;
  /** The changes that are under way or waiting. */
  readonly changes = new Pending();
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(
    public source: Source,
    public state: 'LOADING' | 'READY' | 'REFUSED' | 'UNLOADED',
    private readonly log: (line: string) => void,
  ) {}

  get isReady(): boolean {
    return this.versions.length > 0 && this.versions.at(-1)?.problem === undefined;
  }

  /** The highest version, unless one is named. A sequence stays with the version on which it began. */
  find(version: string | undefined, request?: InferRequest): ServedVersion {
    const { versions, source } = this;
    const isMeant = (each: ServedVersion) => version === undefined || each.version === version;
    const served = versions.findLast(isMeant);
    if (request?.parameters.sequence_id && (this.retiring.size > 0 || versions.length > 1)) {
      const others = [...this.retiring, ...versions].filter((each) => each !== served && isMeant(each));
      const pinned = others.find(({ parts }) => parts.sequences?.continues(request));
      if (pinned) return pinned;
    }
    if (served) return served;
    const refusal = versions.length === 0 ? this.refusals[0] : this.refusals.find((each) => each.version === version);
    if (versions.length === 0 || (refusal && version !== undefined)) {
      const reason = refusal ? this.publicReason(refusal) : this.state.toLowerCase();
      const what = versions.length === 0 ? 'The' : `Version ${version} of the`;
      const kind = this.state === 'UNLOADED' ? 'not-found' : 'unavailable';
      throw new ProtocolError(kind, `${what} model ${quote(source.name)} is not ready: ${reason}`);
    }
    const present = versions.map((each) => each.version).join(', ');
    throw new ProtocolError(
      'not-found',
      `The model ${quote(source.name)} has no version ${quote(`${version}`)}. It has ${present}.`,
    );
  }

  publicReason({ error }: Refusal): string {
    const { path } = this.source;
    const folder = dirname(path);
    return withoutPaths(error.message, folder.length > 1 ? [path, folder] : [path]);
  }

  /** Runs a change after this model's earlier changes. Changes to other models are not held up. */
  enqueue(change: () => Promise<void>): Promise<void> {
    this.changes.add();
    const done = this.#lastChange.then(change).finally(() => this.changes.remove());
    this.#lastChange = done.catch(() => {});
    return done;
  }

  async settle(versions: readonly ServedVersion[], refusals: readonly Refusal[]): Promise<void> {
    const name = quote(this.source.name);
    for (const { version, error } of refusals) {
      if (this.refusals.some((each) => each.version === version && each.error.message === error.message)) continue;
      this.refused++;
      const what = version === undefined ? `a change to ${name}` : `version ${version} of ${name}`;
      this.log(`Refused ${versions.length > 0 ? what : name}: ${error.message}`);
    }
    this.refusals = refusals;
    this.state = versions.length > 0 ? 'READY' : 'REFUSED';
    await this.#replace(versions);
  }

  unload(): Promise<void> {
    this.state = 'UNLOADED';
    this.refusals = [];
    for (const { parts } of this.retiring) parts.sequences?.clear();
    return this.#replace([]);
  }

  async #replace(next: readonly ServedVersion[]): Promise<void> {
    const previous = this.versions;
    this.versions = next;
    for (const each of previous) {
      const losesRequests = !next.includes(each) || (each === previous.at(-1) && each !== next.at(-1));
      if (losesRequests) each.parts.sequences?.pinOpenSequences();
    }
    for (const { name, version, parts } of next.filter((each) => !previous.includes(each))) {
      const { devices, stateful } = parts.backend;
      const caution = stateful && !parts.sequences ? ' It keeps state, which all clients share.' : '';
      this.log(
        `Loaded ${quote(name)} version ${version}${devices.length > 0 ? ` on ${devices.join(', ')}` : ''}.${caution}`,
      );
    }
    const retired = previous.filter((each) => !next.includes(each)).map((each) => this.#retire(each, next));
    if (retired.length > 0) await endsWithin(Promise.all(retired), FREEING_MS);
  }

  async #retire(retired: ServedVersion, next: readonly ServedVersion[]): Promise<void> {
    const { sequences } = retired.parts;
    this.retiring.add(retired);
    if (sequences && next.length > 0) await sequences.whenOver();
    await retired.close();
    this.retiring.delete(retired);
    if (!next.some(({ version }) => version === retired.version)) {
      this.log(`Unloaded ${quote(retired.name)} version ${retired.version}.`);
    }
  }
}
