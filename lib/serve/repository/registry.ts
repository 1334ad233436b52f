import { dirname } from 'node:path';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { invalid, ProtocolError, quote, withoutPaths } from '../protocol/errors.js';
import type { ModelPath } from '../settings/options.js';
import type { Servable } from './servable.js';
import { ServedVersion } from './served-version.js';
import { findSources, type Source, versionsOf } from './sources.js';

export interface RegisteredModel {
  source: Source;
  /** In ascending order. They stay while others load, and if those fail to. */
  versions: readonly Servable[];
  state: 'LOADING' | 'READY' | 'REFUSED' | 'UNLOADED';
  /** Why the last load failed, and what was on disk then. */
  refusal?: { readonly error: TorchError; readonly fingerprint: string | undefined } | undefined;
}

export function publicReason({ source, state, refusal }: RegisteredModel): string {
  if (!refusal) return state.toLowerCase();
  const folder = dirname(source.path);
  return withoutPaths(refusal.error.message, folder.length > 1 ? [source.path, folder] : [source.path]);
}

const unknownModel = (name: string) => new ProtocolError('not-found', `There is no model ${quote(name)}.`);

/** The models being served. Changes happen one at a time, and a version is swapped in only once it is warm. */
export class Registry {
  readonly entries = new Map<string, RegisteredModel>();
  #changes: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly origins: readonly ModelPath[],
    private readonly log: (line: string) => void,
  ) {}

  /** The highest version, unless one is named. */
  find(name: string, version?: string): Servable {
    const entry = this.entries.get(name);
    if (!entry) throw unknownModel(name);
    const { versions, state } = entry;
    const served = version === undefined ? versions.at(-1) : versions.find((each) => each.version === version);
    if (served) return served;
    if (versions.length === 0) {
      const kind = state === 'UNLOADED' ? 'not-found' : 'unavailable';
      throw new ProtocolError(kind, `The model ${quote(name)} is not ready: ${publicReason(entry)}`);
    }
    const present = versions.map((each) => each.version).join(', ');
    throw new ProtocolError(
      'not-found',
      `The model ${quote(name)} has no version ${quote(`${version}`)}. It has ${present}.`,
    );
  }

  get versions(): Servable[] {
    return [...this.entries.values()].flatMap(({ versions }) => versions);
  }

  /** Brings every model in line with the disk, but for those that a client unloaded. */
  refresh(): Promise<void> {
    return this.#inTurn(async () => {
      const sources = await findSources(this.origins);
      const entries = [...sources.values()].map((source) => this.#entryOf(source));
      for (const entry of entries) if (entry.state !== 'UNLOADED') await this.#load(entry, false);
      for (const [name, entry] of this.entries) {
        if (sources.has(name)) continue;
        this.entries.delete(name);
        await this.#replace(entry, []);
      }
    });
  }

  /** Includes the models that have appeared on disk and have no entry yet. */
  async list(): Promise<{ name: string; entry: RegisteredModel | undefined }[]> {
    const sources = await this.#sourcesForClient();
    const names = new Set([...this.entries.keys(), ...sources.keys()]);
    return [...names].sort().map((name) => ({ name, entry: this.entries.get(name) }));
  }

  load(name: string): Promise<void> {
    return this.#inTurn(async () => {
      const source = (await this.#sourcesForClient()).get(name);
      if (!source) throw unknownModel(name);
      const entry = this.#entryOf(source);
      await this.#load(entry, true);
      if (entry.refusal) throw invalid(`The model ${quote(name)} was refused: ${publicReason(entry)}`);
    });
  }

  unload(name: string): Promise<void> {
    return this.#inTurn(async () => {
      const entry = this.entries.get(name);
      if (!entry) throw unknownModel(name);
      entry.state = 'UNLOADED';
      entry.refusal = undefined;
      await this.#replace(entry, []);
    });
  }

  /** Lets accepted requests finish. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#changes;
    await Promise.all(this.versions.map((version) => version.close()));
  }

  /** The reason is about paths, so it goes only to the log. */
  async #sourcesForClient(): Promise<Map<string, Source>> {
    try {
      return await findSources(this.origins);
    } catch (error) {
      this.log(messageOf(error));
      throw new ProtocolError('internal', "The repository cannot be read. The server's log has the cause.");
    }
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#changes.then(() => {
      if (this.#closed) throw new TorchError('ERR_TORCH_DISPOSED', 'The server is closed.');
      return change();
    });
    this.#changes = done.catch(() => {});
    return done;
  }

  #entryOf(source: Source): RegisteredModel {
    const entry = this.entries.get(source.name) ?? { source, state: 'LOADING', versions: [] };
    entry.source = source;
    this.entries.set(source.name, entry);
    return entry;
  }

  /** Unless `insist`, what was refused is tried again only once it has changed. */
  async #load(entry: RegisteredModel, insist: boolean): Promise<void> {
    const next: Servable[] = [];
    let fingerprint: string | undefined;
    try {
      const wanted = await versionsOf(entry.source);
      fingerprint = wanted.map((each) => each.fingerprint).join('\0');
      if (!insist && fingerprint === entry.refusal?.fingerprint) return;
      for (const version of wanted) {
        const kept = entry.versions.find(({ source }) => source.fingerprint === version.fingerprint);
        next.push(kept ?? (await ServedVersion.open(version)));
      }
    } catch (thrown) {
      await Promise.all(next.filter((each) => !entry.versions.includes(each)).map((each) => each.close()));
      this.#refuse(entry, thrown, fingerprint);
      return;
    }
    entry.state = 'READY';
    entry.refusal = undefined;
    await this.#replace(entry, next);
  }

  #refuse(entry: RegisteredModel, cause: unknown, fingerprint: string | undefined): void {
    const error =
      cause instanceof TorchError ? cause : new TorchError('ERR_TORCH_MODEL_FILE', messageOf(cause), { cause });
    const isServing = entry.versions.length > 0;
    if (error.message !== entry.refusal?.error.message) {
      this.log(`Refused ${isServing ? 'a change to ' : ''}${quote(entry.source.name)}: ${error.message}`);
    }
    entry.refusal = { error, fingerprint };
    entry.state = isServing ? 'READY' : 'REFUSED';
  }

  async #replace(entry: RegisteredModel, next: readonly Servable[]): Promise<void> {
    const previous = entry.versions;
    entry.versions = next;
    for (const { name, version, devices, stateful } of next.filter((each) => !previous.includes(each))) {
      const caution = stateful ? ' It keeps state, which all clients share.' : '';
      this.log(`Loaded ${quote(name)} version ${version} on ${devices.join(', ')}.${caution}`);
    }
    for (const retired of previous.filter((each) => !next.includes(each))) {
      await retired.close();
      if (!next.some(({ version }) => version === retired.version)) {
        this.log(`Unloaded ${quote(retired.name)} version ${retired.version}.`);
      }
    }
  }
}
