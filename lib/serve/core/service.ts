import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../runtime/platform.js';
import { TorchError } from '../../support/errors.js';
import { messageOf, plural } from '../../support/text.js';
import { kindOf, tensorConfig } from '../config/config.js';
import type { ModelConfig } from '../config/schema.js';
import { detailsOf, ProtocolError, quote, toProtocolError } from '../protocol/errors.js';
import type { InferRequest } from '../protocol/messages.js';
import type { RegisteredModel } from '../repository/registered-model.js';
import { Registry } from '../repository/registry.js';
import { refusalOf } from '../repository/rollout.js';
import type { ServedVersion } from '../repository/served-version.js';
import type { ModelPath, Settings } from '../settings/options.js';
import { AccessLog, type AccessRecord } from './access-log.js';
import { peersIn } from './infer.js';
import { PendingBytes } from './pending-bytes.js';
import { TokenCheck } from './token.js';

export interface IndexEntry {
  name: string;
  version?: string;
  state?: 'READY' | 'LOADING' | 'UNAVAILABLE';
  reason?: string;
}

const EXTENSIONS = [
  'binary_tensor_data',
  'classification',
  'generate',
  'model_configuration',
  'model_repository',
  'parameters',
  'sequence',
  'statistics',
];

/** The protocol's operations, which know nothing of the transport that carries them. */
export class InferenceService {
  readonly registry: Registry;
  readonly accessLog: AccessLog | undefined;
  readonly pendingBytes: PendingBytes;
  readonly token: TokenCheck;
  #phase: 'starting' | 'serving' | 'draining' | 'closed' = 'starting';
  #poll: NodeJS.Timeout | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly paths: readonly ModelPath[],
    readonly settings: Settings,
  ) {
    this.registry = new Registry(
      paths,
      settings,
      peersIn(() => this.registry),
    );
    this.accessLog = settings.accessLog ? new AccessLog(settings) : undefined;
    this.pendingBytes = new PendingBytes(settings.maxPendingBytes);
    this.token = new TokenCheck(settings.token, settings.controlToken);
  }

  /** Fails if a file that was named does not load, or if there is no model and no way to load one later. */
  async start(): Promise<void> {
    try {
      await this.registry.refresh();
      this.#assertUseful();
    } catch (error) {
      throw refusalOf(error).error;
    }
    if (this.#phase === 'starting') this.#phase = 'serving';
    this.#schedulePoll();
  }

  get isDraining(): boolean {
    return this.#phase === 'draining' || this.#phase === 'closed';
  }

  /** Makes the readiness probe fail, while requests are still answered. */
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
    const lost = this.registry.versions.find(({ lostDevice }) => lostDevice);
    if (lost) throw new ProtocolError('unavailable', `${lost.problem}`);
  }

  /** A refused update does not count against a model that still answers, or one bad upload would stop all replicas. */
  assertReady(): void {
    if (this.#phase !== 'serving') throw new ProtocolError('unavailable', `The server is ${this.#phase}.`);
    this.assertLive();
    const models = [...this.registry.entries.values()].filter(({ state }) => state === 'READY' || state === 'REFUSED');
    const failed = models.filter(({ isReady }) => !isReady).length;
    if (failed === 0 || (failed < models.length && !this.settings.strictReadiness)) return;
    throw new ProtocolError(
      'unavailable',
      `${failed} of ${plural(models.length, 'model')} cannot answer. The repository index says why.`,
    );
  }

  assertModelReady(name: string, version: string | undefined): void {
    const { problem } = this.find(name, version);
    if (problem) throw new ProtocolError('unavailable', problem);
  }

  find(name: string, version: string | undefined, request?: InferRequest): ServedVersion {
    const isEarly = this.#phase === 'starting' && this.registry.entries.size === 0;
    if (isEarly || this.#phase === 'closed') this.assertReady();
    return this.registry.find(name, version, request);
  }

  /** Converts a failure to the error that the client gets, and logs the details of an internal error. */
  explain(thrown: unknown, what: string, record: AccessRecord | undefined): ProtocolError {
    const error = toProtocolError(thrown);
    if (error.kind === 'internal') {
      this.settings.log(`${quote(what)}${record ? ` (${record.request_id})` : ''} failed: ${detailsOf(thrown)}`);
    }
    return error;
  }

  serverMetadata() {
    const { name, version } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
    return { name, version, extensions: EXTENSIONS };
  }

  modelMetadata(name: string, version: string | undefined) {
    const served = this.find(name, version);
    const versions = this.#versionsOf(name, version).map((each) => each.version);
    return { name, versions, platform: served.parts.backend.platform, inputs: served.inputs, outputs: served.outputs };
  }

  modelConfig(name: string, version: string | undefined): ModelConfig {
    const served = this.find(name, version);
    const { config } = served.source;
    const batched = config.max_batch_size > 0;
    return {
      ...config,
      name,
      platform: served.parts.backend.platform,
      backend: kindOf(config) === 'torch' ? 'pytorch' : config.backend,
      version_policy: config.version_policy ?? { latest: { num_versions: 1 } },
      input: config.input.length > 0 ? config.input : served.inputs.map((each) => tensorConfig(each, batched)),
      output: config.output.length > 0 ? config.output : served.outputs.map((each) => tensorConfig(each, batched)),
    };
  }

  /** Covers all models if `name` is undefined. */
  modelStatistics(name: string | undefined, version: string | undefined) {
    const versions = name === undefined ? this.registry.versions : this.#versionsOf(name, version);
    return {
      model_stats: versions.map((each) => ({ name: each.name, version: each.version, ...each.statistics.report() })),
    };
  }

  async repositoryIndex(onlyReady: boolean): Promise<IndexEntry[]> {
    const index = (await this.registry.list()).flatMap(({ name, entry }) =>
      entry ? indexOf(name, entry) : [{ name }],
    );
    return onlyReady ? index.filter(({ state }) => state === 'READY') : index;
  }

  /** `overrides` are the names of the request's parameters. Triton accepts a config or files there; we refuse them. */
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

  #versionsOf(name: string, version: string | undefined): readonly ServedVersion[] {
    const served = this.find(name, version);
    return version === undefined ? (this.registry.entries.get(name)?.versions ?? []) : [served];
  }

  #assertUseful(): void {
    const entries = [...this.registry.entries.values()];
    const mayGrow = this.settings.modelControl || this.settings.pollMs !== undefined;
    const isEmpty = this.registry.versions.length === 0 && !mayGrow;
    const fatal = entries.find(
      ({ source, refusals }) => refusals.length > 0 && (isEmpty || source.isNamed || this.settings.exitOnError),
    );
    if (fatal?.refusals[0]) {
      const { error } = fatal.refusals[0];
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
      const problem = await this.registry.poll().then(() => undefined, messageOf);
      if (problem && problem !== lastProblem && !this.isDraining) log(`Cannot look for changes. ${problem}`);
      this.#schedulePoll(problem);
    }, pollMs).unref();
  }
}

/** A model's entries in the repository index. A ready version has a `reason` if an update to it was refused. */
function indexOf(name: string, entry: RegisteredModel): IndexEntry[] {
  const { state, versions, refusals } = entry;
  if (state === 'LOADING') return [{ name, state }];
  if (state === 'UNLOADED') return [{ name, state: 'UNAVAILABLE', reason: 'unloaded' }];
  const serving = versions.map(({ version, problem }): IndexEntry => {
    if (problem) return { name, version, state: 'UNAVAILABLE', reason: problem };
    const refusal = refusals.find((each) => (each.version ?? version) === version);
    return {
      name,
      version,
      state: 'READY',
      ...(refusal && { reason: `A change was refused: ${entry.publicReason(refusal)}` }),
    };
  });
  const refused = refusals.filter(
    ({ version }) => !versions.some((each) => each.version === (version ?? each.version)),
  );
  return [
    ...serving,
    ...refused.map(
      (each): IndexEntry => ({ name, version: each.version, state: 'UNAVAILABLE', reason: entry.publicReason(each) }),
    ),
  ];
}
