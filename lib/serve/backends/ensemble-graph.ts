// Orders and checks an ensemble's steps at load, to catch mistakes that would make requests fail or hang.
import { listNames, messageOf } from '../../support/text.js';
import { configError } from '../config/config.js';
import type { EnsembleStep } from '../config/schema.js';
import { quote } from '../protocol/errors.js';
import type { Datatype, TensorMetadata } from '../protocol/messages.js';
import type { BackendContext, Peer } from './backend.js';

export const versionOf = ({ model_version }: EnsembleStep) => (model_version > 0 ? `${model_version}` : undefined);

const nameOf = (step: EnsembleStep) => `the step ${quote(step.model_name)}`;

/** Sorts the steps topologically: each comes after the steps whose outputs it takes. */
export function orderSteps({ source, inputs, outputs }: BackendContext): EnsembleStep[] {
  let waiting = source.config.ensemble_scheduling?.step ?? [];
  if (waiting.length === 0 || inputs.listed.length === 0 || outputs.listed.length === 0) {
    throw configError('an ensemble needs an input, an output and a step.');
  }
  const made = new Set(inputs.byName.keys());
  const ordered: EnsembleStep[] = [];
  const lacks = (step: EnsembleStep) => Object.values(step.input_map).filter((name) => !made.has(name));
  for (let first = waiting[0]; first; first = waiting[0]) {
    const step = waiting.find((each) => lacks(each).length === 0);
    if (!step)
      throw configError(`${nameOf(first)} takes ${quote(`${lacks(first)[0]}`)}, which no input or earlier step gives.`);
    if (step.model_name === source.source.name) throw configError('an ensemble cannot be a step of itself.');
    for (const name of Object.values(step.output_map)) {
      if (made.has(name)) throw configError(`${nameOf(step)} gives ${quote(name)}, which is already given.`);
      made.add(name);
    }
    ordered.push(step);
    waiting = waiting.filter((each) => each !== step);
  }
  const unmade = outputs.listed.find(({ name }) => !made.has(name));
  if (unmade) throw configError(`no step gives the output ${quote(unmade.name)}.`);
  return ordered;
}

/** Prunes sorted steps, and their output maps, to what is needed to compute `outputs`. */
export function stepsFor(
  steps: readonly EnsembleStep[],
  outputs: readonly { readonly name: string }[],
): EnsembleStep[] {
  const needed = new Set(outputs.map(({ name }) => name));
  const kept = steps.toReversed().flatMap((step) => {
    const given = Object.entries(step.output_map).filter(([, name]) => needed.has(name));
    if (given.length === 0) return [];
    for (const name of Object.values(step.input_map)) needed.add(name);
    return { ...step, output_map: Object.fromEntries(given) };
  });
  return kept.reverse();
}

/** Checks the names and datatypes in each step against the metadata of the step's model. */
export function checkSteps(steps: readonly EnsembleStep[], { inputs, outputs, peers }: BackendContext): void {
  const datatypes = new Map(inputs.listed.map(({ name, datatype }) => [name, datatype]));
  const compare = (name: string, wanted: Datatype | undefined, taker: string) => {
    const given = datatypes.get(name);
    if (given && wanted && given !== wanted)
      throw configError(`${quote(name)} is ${given}, and ${taker} takes ${wanted}.`);
  };
  for (const step of steps) {
    let peer: Peer;
    try {
      peer = peers.find(step.model_name, versionOf(step));
    } catch (error) {
      throw configError(`${nameOf(step)} cannot run. ${messageOf(error)}`);
    }
    const { config } = peer.source;
    // A model without a config accepts more names than its metadata lists, so an unlisted name is no error.
    const datatypeOf = (side: 'input' | 'output', listed: readonly TensorMetadata[], own: string) => {
      const found = listed.find(({ name }) => name === own);
      if (found || config[side].length === 0) return found?.parameters ? undefined : found?.datatype;
      const known = listNames(listed.map(({ name }) => name));
      throw configError(`${nameOf(step)} has no ${side} ${quote(own)}. Its ${side}s are: ${known}.`);
    };
    for (const [own, name] of Object.entries(step.input_map)) {
      const wanted = datatypeOf('input', peer.inputs, own);
      if (config.input.length > 0) compare(name, wanted, nameOf(step));
    }
    const unfed = config.input.find(({ name, optional }) => !optional && !Object.hasOwn(step.input_map, name));
    if (unfed) throw configError(`${nameOf(step)} needs ${quote(unfed.name)} in its input_map.`);
    for (const [own, name] of Object.entries(step.output_map)) {
      const datatype = datatypeOf('output', peer.outputs, own);
      if (datatype) datatypes.set(name, datatype);
    }
  }
  for (const { name, datatype } of outputs.listed) compare(name, datatype, "the ensemble's output");
}
