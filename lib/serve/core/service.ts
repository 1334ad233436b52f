import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../runtime/platform.js';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { ProtocolError, quote } from '../protocol/errors.js';
import { tensorConfig } from '../repository/config.js';
import type { ModelConfig } from '../repository/config-schema.js';
import { publicReason, Registry } from '../repository/registry.js';
import type { Servable } from '../repository/servable.js';
import type { ModelPath, Settings } from '../settings/options.js';
import { Metrics } from './metrics.js';
import { TokenCheck } from './token.js';

export interface IndexEntry {
  name: string;
  version?: string;
  state?: 'READY' | 'LOADING' | 'UNAVAILABLE';
  reason?: string;
}

const EXTENSIONS = ['binary_tensor_data', 'classification', 'model_configuration', 'model_repository', 'statistics'];

/** The protocol's operations, which know nothing of the transport that carries them. */
export class InferenceService {
  readonly registry: Registry;
  readonly metrics: Metrics;
  readonly token: TokenCheck;
  #phase: 'starting' | 'serving' | 'draining' | 'closed' = 'starting';
  #poll: NodeJS.Timeout | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly paths: readonly ModelPath[],
    readonly settings: Settings,
  ) {
    this.registry = new Registry(paths, settings.log);
    this.metrics = new Metrics(this.registry);
    this.token = new TokenCheck(settings.token);
  }

  /** Fails where a file that was asked for does not load, or where nothing can be served, now or later. */
  async start(): Promise<void> {
    try {
      await this.registry.refresh();
      this.#assertUseful();
    } catch (error) {
      await this.close();
      throw error instanceof TorchError
        ? error
        : new TorchError('ERR_TORCH_MODEL_FILE', messageOf(error), { cause: error });
    }
    if (this.#phase === 'starting') this.#phase = 'serving';
    this.#schedulePoll();
  }

  get isDraining(): boolean {
    return this.#phase === 'draining' || this.#phase === 'closed';
  }

  /** Stops being ready, and goes on answering. */
  drain(): void {
    if (this.#phase !== 'closed') this.#phase = 'draining';
    clearTimeout(this.#poll);
  }

  close(): Promise<void> {
    this.drain();
    this.#phase = 'closed';
    this.#closing ??= this.registry.close();
    return this.#closing;
  }

  /** A lost device never comes back, so the process should be restarted. */
  assertLive(): void {
    for (const { lostDevice } of this.registry.versions) if (lostDevice) throw deviceLost(lostDevice);
  }

  assertReady(): void {
    if (this.#phase !== 'serving') throw new ProtocolError('unavailable', `The server is ${this.#phase}.`);
    this.assertLive();
  }

  assertModelReady(name: string, version: string | undefined): void {
    const { lostDevice } = this.find(name, version);
    if (lostDevice) throw deviceLost(lostDevice);
  }

  find(name: string, version: string | undefined): Servable {
    const isEarly = this.#phase === 'starting' && this.registry.entries.size === 0;
    if (isEarly || this.#phase === 'closed') this.assertReady();
    return this.registry.find(name, version);
  }

  serverMetadata() {
    const { name, version } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
    return { name, version, extensions: EXTENSIONS };
  }

  modelMetadata(name: string, version: string | undefined) {
    const served = this.find(name, version);
    const versions = this.#versionsOf(name, version).map((each) => each.version);
    return { name, versions, platform: served.platform, inputs: served.inputs, outputs: served.outputs };
  }

  modelConfig(name: string, version: string | undefined): ModelConfig {
    const served = this.find(name, version);
    const { config } = served.source;
    const batched = config.max_batch_size > 0;
    return {
      ...config,
      name,
      platform: served.platform,
      backend: 'pytorch',
      version_policy: config.version_policy ?? { latest: { num_versions: 1 } },
      input: config.input.length > 0 ? config.input : served.inputs.map((each) => tensorConfig(each, batched)),
      output: config.output.length > 0 ? config.output : served.outputs.map((each) => tensorConfig(each, batched)),
    };
  }

  /** Of all models, where none is named. */
  modelStatistics(name: string | undefined, version: string | undefined) {
    const versions = name === undefined ? this.registry.versions : this.#versionsOf(name, version);
    return {
      model_stats: versions.map((each) => ({ name: each.name, version: each.version, ...each.statistics.report() })),
    };
  }

  async repositoryIndex(onlyReady: boolean): Promise<IndexEntry[]> {
    const index = (await this.registry.list()).flatMap(({ name, entry }): IndexEntry[] => {
      if (!entry) return [{ name }];
      if (entry.state === 'LOADING') return [{ name, state: 'LOADING' }];
      if (entry.state !== 'READY') return [{ name, state: 'UNAVAILABLE', reason: publicReason(entry) }];
      return entry.versions.map(({ version, lostDevice }) =>
        lostDevice
          ? { name, version, state: 'UNAVAILABLE', reason: deviceLost(lostDevice).message }
          : { name, version, state: 'READY' },
      );
    });
    return onlyReady ? index.filter(({ state }) => state === 'READY') : index;
  }

  /** `overrides` names the parameters of the request, by which Triton takes a config or files from the client. */
  control(action: 'load' | 'unload', name: string, overrides: readonly string[]): Promise<void> {
    if (!this.settings.modelControl) {
      throw new ProtocolError('unsupported', 'Loading and unloading are off. Start the server with --model-control.');
    }
    const override = overrides.find((key) => key === 'config' || key.startsWith('file:'));
    if (override !== undefined) {
      throw new ProtocolError(
        'unsupported',
        `The parameter ${quote(override)} is not supported: models load only from disk.`,
      );
    }
    return this.registry[action](name);
  }

  #versionsOf(name: string, version: string | undefined): readonly Servable[] {
    const served = this.find(name, version);
    return version === undefined ? (this.registry.entries.get(name)?.versions ?? []) : [served];
  }

  #assertUseful(): void {
    const entries = [...this.registry.entries.values()];
    const mayGrow = this.settings.modelControl || this.settings.pollMs !== undefined;
    const isEmpty = this.registry.versions.length === 0 && !mayGrow;
    const fatal = entries.find(({ source, refusal }) => refusal && (isEmpty || source.isNamed));
    if (fatal?.refusal) {
      const { error } = fatal.refusal;
      throw new TorchError(error.code, `Cannot serve ${quote(fatal.source.name)}. ${error.message}`, { cause: error });
    }
    if (!isEmpty) return;
    const folders = this.paths.map(({ path }) => path).join(', ');
    throw new TorchError(
      'ERR_TORCH_MODEL_FILE',
      `There is no model in ${folders}: expected NAME.pt or NAME/1/model.pt.`,
    );
  }

  #schedulePoll(lastProblem?: string): void {
    const { pollMs, log } = this.settings;
    if (pollMs === undefined || this.isDraining) return;
    this.#poll = setTimeout(async () => {
      const problem = await this.registry.refresh().then(() => undefined, messageOf);
      if (problem && problem !== lastProblem) log(`Cannot look for changes. ${problem}`);
      this.#schedulePoll(problem);
    }, pollMs).unref();
  }
}

function deviceLost(device: string): ProtocolError {
  return new ProtocolError('unavailable', `The device ${device} has failed for good. Restart the server.`);
}
