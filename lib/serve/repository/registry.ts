import { TorchError } from '../../support/errors.js';
import { listNames, messageOf } from '../../support/text.js';
import type { Peers } from '../backends/backend.js';
import { kindOf } from '../config/config.js';
import { fileError, findSources, type Note, type Source } from '../config/sources.js';
import { type Versions, versionsOf } from '../config/versions.js';
import { invalid, ProtocolError, quote } from '../protocol/errors.js';
import type { InferRequest } from '../protocol/messages.js';
import { endsWithin } from '../protocol/waiting.js';
import type { ModelPath, Settings } from '../settings/options.js';
import { RegisteredModel } from './registered-model.js';
import { type Refusal, Rollout, refusalOf } from './rollout.js';
import type { ServedVersion } from './served-version.js';

/** A model, and what its folder holds now or why that cannot be read. */
interface Change {
  readonly model: RegisteredModel;
  readonly found: Versions | Refusal;
}

/** Models load one at a time, to save memory. After startup, a load holds up the next for at most this long. */
const LOAD_WAIT_MS = 1000;

const unknownModel = (name: string) => new ProtocolError('not-found', `There is no model ${quote(name)}.`);
const closed = () => new TorchError('ERR_TORCH_DISPOSED', 'The server is closed.');

const stepsOf = ({ found }: Change) =>
  ('config' in found ? found.config.ensemble_scheduling?.step : undefined)?.map((step) => step.model_name) ?? [];

/** The models being served, kept in line with the disk. */
export class Registry {
  readonly entries = new Map<string, RegisteredModel>();
  readonly #closing = new AbortController();
  /** Models that are gone from the disk, and may still have requests to finish. */
  readonly #removed = new Set<RegisteredModel>();
  #scans: Promise<unknown> = Promise.resolve();
  #noted = new Set<string>();
  #hasStarted = false;

  constructor(
    private readonly origins: readonly ModelPath[],
    private readonly settings: Settings,
    private readonly peers: Peers,
  ) {}

  find(name: string, version?: string, request?: InferRequest): ServedVersion {
    const entry = this.entries.get(name);
    if (!entry) throw unknownModel(name);
    return entry.find(version, request);
  }

  get versions(): ServedVersion[] {
    return [...this.entries.values()].flatMap(({ versions }) => versions);
  }

  /** Brings every model in line with the disk, but for those that are unloaded. */
  async refresh(): Promise<void> {
    await Promise.all(await this.#enqueue(() => this.#scan(false)));
  }

  /** Like `refresh`, but does not wait for slow models, and skips models that still have a change under way. */
  async poll(): Promise<void> {
    await this.#enqueue(() => this.#scan(true));
  }

  /** Includes the models that have appeared on disk and have no entry yet. */
  async list(): Promise<{ name: string; entry: RegisteredModel | undefined }[]> {
    const sources = await this.#sourcesForClient();
    const names = new Set([...this.entries.keys(), ...sources.keys()]);
    return [...names].sort().map((name) => ({ name, entry: this.entries.get(name) }));
  }

  /** An ensemble's steps are loaded with it. */
  async load(name: string): Promise<void> {
    const started = await this.#enqueue(async () => {
      const sources = await this.#sourcesForClient();
      if (!sources.has(name)) throw unknownModel(name);
      return this.#start(await this.#read([name], sources, true, (line) => this.#note(line)), true);
    });
    await Promise.all(started);
    const entry = this.entries.get(name);
    const refusal = entry?.refusals[0];
    if (refusal) throw invalid(`The model ${quote(name)} was refused: ${entry.publicReason(refusal)}`);
  }

  async unload(name: string): Promise<void> {
    const entry = this.entries.get(name);
    if (!entry) throw unknownModel(name);
    await entry.enqueue(() => entry.unload());
  }

  /** Lets accepted requests finish. */
  async close(): Promise<void> {
    this.#closing.abort(closed());
    await this.#scans;
    const models = [...this.entries.values(), ...this.#removed];
    await Promise.all(models.map(({ changes }) => changes.whenIdle()));
    const versions = models.flatMap(({ versions, retiring }) => [...versions, ...retiring]);
    // A pipeline's requests still need the other models.
    const pipelines = versions.filter(({ source }) => kindOf(source.config) !== 'torch');
    while (pipelines.some(({ pending }) => pending.count > 0)) {
      await Promise.all(pipelines.map(({ pending }) => pending.whenIdle()));
    }
    await Promise.all(versions.map((version) => version.close()));
  }

  #enqueue<T>(scan: () => Promise<T>): Promise<T> {
    const done = this.#scans.then(() => {
      this.#closing.signal.throwIfAborted();
      return scan();
    });
    this.#scans = done.catch(() => {});
    return done;
  }

  /** Starts every change that the disk calls for, and resolves to the promises of those changes. */
  async #scan(skipsBusy: boolean): Promise<Promise<void>[]> {
    const notes = new Set<string>();
    const note = (line: string) => {
      notes.add(line);
      this.#note(line);
    };
    const sources = await findSources(this.origins, note);
    const { loadModels } = this.settings;
    const isListed = (name: string) => !loadModels || loadModels.includes(name) || loadModels.includes('*');
    const absent = this.#hasStarted ? undefined : loadModels?.find((name) => name !== '*' && !sources.has(name));
    if (absent !== undefined) {
      throw fileError(
        `There is no model ${quote(absent)} to load. There are: ${listNames([...sources.keys()]) || 'none'}.`,
      );
    }
    for (const source of sources.values()) this.#entryOf(source, isListed(source.name) ? 'LOADING' : 'UNLOADED');
    const wanted = [...sources.keys()].filter((name) => this.entries.get(name)?.state !== 'UNLOADED');
    const changes = await this.#read(wanted, sources, !this.#hasStarted, note);
    // Forget the notes that this scan did not repeat, so that a problem is logged again if it returns.
    this.#noted = notes;
    const started = await this.#start(
      skipsBusy ? changes.filter(({ model }) => model.changes.count === 0) : changes,
      false,
    );
    this.#hasStarted = true;
    return [...started, ...this.#removeAllBut(sources)];
  }

  #removeAllBut(sources: ReadonlyMap<string, Source>): Promise<void>[] {
    for (const entry of this.#removed) if (entry.changes.count + entry.retiring.size === 0) this.#removed.delete(entry);
    return [...this.entries].flatMap(([name, entry]) => {
      if (sources.has(name)) return [];
      this.entries.delete(name);
      this.#removed.add(entry);
      return entry.enqueue(() => entry.unload());
    });
  }

  /**
   * Reads the named models and, with `addsSteps`, their ensembles' steps. Pipelines come after the models they call.
   */
  async #read(names: readonly string[], sources: ReadonlyMap<string, Source>, addsSteps: boolean, note: Note) {
    const seen = new Set<string>();
    const changes: Change[] = [];
    const visit = async (name: string): Promise<void> => {
      const source = sources.get(name);
      if (!source || seen.has(name) || !(addsSteps || names.includes(name))) return;
      seen.add(name);
      const model = this.#entryOf(source, 'LOADING');
      model.source = source;
      if (addsSteps && model.state === 'UNLOADED') model.state = 'LOADING';
      const change = { model, found: await versionsOf(source, note).catch((error) => refusalOf(error)) };
      for (const step of stepsOf(change)) await visit(step);
      changes.push(change);
    };
    for (const name of names) await visit(name);
    const isTorch = ({ found }: Change) => !('config' in found) || kindOf(found.config) === 'torch';
    return [...changes.filter(isTorch), ...changes.filter((change) => !isTorch(change))];
  }

  /** Without `force`, a refused version is retried only after its files have changed. */
  async #start(changes: readonly Change[], force: boolean): Promise<Promise<void>[]> {
    const started = new Map<string, Promise<void>>();
    for (const change of changes) {
      const { model, found } = change;
      const steps = stepsOf(change).map((name) => started.get(name));
      const done = model.enqueue(async () => {
        await Promise.all(steps);
        if ((model.state === 'UNLOADED' && !force) || this.#closing.signal.aborted) return;
        if ('error' in found) return model.settle(model.versions, [found]);
        const rollout = new Rollout(model.versions, this.peers, this.settings, this.#closing.signal);
        const { versions, refusals } = await rollout.run(found, force ? [] : model.refusals);
        await model.settle(versions, this.#closing.signal.aborted ? [] : refusals);
      });
      started.set(model.source.name, done);
      await (this.#hasStarted ? endsWithin(done, LOAD_WAIT_MS) : done);
    }
    return [...started.values()];
  }

  #entryOf(source: Source, state: RegisteredModel['state']): RegisteredModel {
    const entry = this.entries.get(source.name) ?? new RegisteredModel(source, state, this.settings.log);
    this.entries.set(source.name, entry);
    return entry;
  }

  #note(line: string): void {
    if (!this.#noted.has(line)) this.settings.log(line);
    this.#noted.add(line);
  }

  /** Scans the repository for a client's request. A failure names paths, so its reason goes only to the log. */
  async #sourcesForClient(): Promise<Map<string, Source>> {
    try {
      return await findSources(this.origins, (line) => this.#note(line));
    } catch (error) {
      this.settings.log(messageOf(error));
      throw new ProtocolError('internal', "The repository cannot be read. The server's log has the cause.");
    }
  }
}
