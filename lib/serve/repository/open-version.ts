import { untilAborted } from '../../support/abort.js';
import { messageOf } from '../../support/text.js';
import type { Backend, BackendContext, Peers, Scope } from '../backends/backend.js';
import { Ensemble } from '../backends/ensemble.js';
import { JavaScriptBackend } from '../backends/javascript/javascript-backend.js';
import { SequenceInputs } from '../backends/sequence-inputs.js';
import { Sequences } from '../backends/sequences.js';
import { openTorchBackend } from '../backends/torch/open.js';
import { InputRules, OutputRules } from '../binding/configured-tensors.js';
import { configError, configuredTensors, fileIn, kindOf, type ModelKind, readText } from '../config/config.js';
import { warmupInputs } from '../config/samples.js';
import type { VersionSource } from '../config/versions.js';
import { ProtocolError, quote } from '../protocol/errors.js';
import { DEFAULT_LIMITS } from '../protocol/limits.js';
import { requestOf } from '../protocol/messages.js';
import type { Settings } from '../settings/options.js';
import { ServedVersion } from './served-version.js';

const BACKENDS: Record<ModelKind, (context: BackendContext, signal: AbortSignal) => Promise<Backend>> = {
  torch: openTorchBackend,
  javascript: (context, signal) => JavaScriptBackend.open(context, signal),
  ensemble: async (context) => new Ensemble(context),
};

/** How long an aborted call may run before its model counts as stuck, if `timeoutMs` is not set. */
const STUCK_MS = 60_000;

export const warmupScope = (signal: AbortSignal): Scope => ({ signal, depth: 0, trace: undefined, isWarmup: true });

/** Loads and warms up a version. An abort rejects at once, and the version is freed when its loading ends. */
export async function openVersion(source: VersionSource, peers: Peers, settings: Settings, signal: AbortSignal) {
  const opening = open(source, peers, settings, signal);
  try {
    return await untilAborted(opening, signal);
  } catch (error) {
    void opening.then((served) => served.close()).catch(() => {});
    throw error instanceof ProtocolError ? configError(error.message) : error;
  }
}

async function open(source: VersionSource, peers: Peers, settings: Settings, signal: AbortSignal) {
  const note = (text: string) => settings.log(`${quote(source.source.name)} version ${source.version}: ${text}`);
  const added = await SequenceInputs.read(source);
  const { config } = added;
  const inputs = new InputRules(configuredTensors(config, 'input'), config.max_batch_size);
  const outputs = new OutputRules(configuredTensors(config, 'output'), config.max_batch_size, note);
  const maxQueueSize =
    source.source.origin.batch?.maxQueueSize ??
    (config.dynamic_batching?.default_queue_policy?.max_queue_size || DEFAULT_LIMITS.maxQueueSize);
  const labels = await readLabels(source);

  const backend = await BACKENDS[kindOf(config)]({ source, inputs, outputs, maxQueueSize, peers, note }, signal);
  const hasSequences = config.sequence_batching || (backend.stateful && !settings.sharedState);
  const sequences = hasSequences ? new Sequences(backend, added, source.config, settings.maxSequences) : undefined;
  const stuckMs = settings.timeoutMs ?? STUCK_MS;
  const served = new ServedVersion({
    source,
    backend,
    sequences,
    outputRules: outputs,
    labels,
    maxQueueSize,
    stuckMs,
    note,
  });
  try {
    await warmUp(served, signal);
    return served;
  } catch (error) {
    await served.close();
    throw error;
  }
}

async function readLabels({ config, source }: VersionSource): Promise<Map<string, string[]>> {
  const labels = new Map<string, string[]>();
  for (const { name, label_filename } of config.output) {
    if (label_filename) labels.set(name, (await readText(fileIn(source.path, label_filename))).split('\n'));
  }
  return labels;
}

/** Runs the config's samples, or else the file's own example. */
async function warmUp(served: ServedVersion, signal: AbortSignal): Promise<void> {
  const { config, source } = served.source;
  if (config.model_warmup.length === 0) await served.parts.backend.warmUp?.(signal);
  for (const warmup of config.model_warmup) {
    try {
      const request = requestOf(await warmupInputs(warmup, source.path, config.max_batch_size > 0));
      for (let turn = 0; turn < Math.max(warmup.count, 1); turn++) await served.infer(request, warmupScope(signal));
    } catch (error) {
      throw configError(`the warm-up ${quote(warmup.name)} failed. ${messageOf(error)}`);
    }
  }
}
