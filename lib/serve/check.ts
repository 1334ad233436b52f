// `serve --check`: loads and smoke-tests every model as the server would, without listening.
import { readOptions } from '../values/input/options.js';
import { isBlank } from './config/versions.js';
import { shutDown } from './core/listener.js';
import { InferenceService } from './core/service.js';
import type { ServedVersion } from './repository/served-version.js';
import { GRADE, smokeTest } from './repository/smoke-test.js';
import { type ModelPaths, readPaths, SERVE_CHECKS, type ServeOptions, withDefaults } from './settings/options.js';

export interface Finding {
  readonly name: string;
  readonly version: string | undefined;
  readonly passed: boolean;
  readonly detail: string;
}

/** A finding for each version that would be served or was refused. Throws where there is no model at all. */
export async function checkModels(paths: ModelPaths, options: ServeOptions): Promise<Finding[]> {
  const settings = withDefaults({
    ...readOptions('options', options, SERVE_CHECKS),
    pollMs: undefined,
    modelControl: false,
  });
  const service = new InferenceService(readPaths(paths, settings), settings);
  const { entries } = service.registry;
  try {
    await service.start().catch((error) => {
      if (![...entries.values()].some(({ refusals }) => refusals.length > 0)) throw error;
    });
    const findings: Finding[] = [];
    for (const [name, { versions, refusals }] of entries) {
      for (const served of versions) findings.push({ name, version: served.version, ...(await checkVersion(served)) });
      findings.push(...refusals.map(({ version, error }) => ({ name, version, passed: false, detail: error.message })));
    }
    return findings;
  } finally {
    await shutDown(service, []);
  }
}

async function checkVersion(served: ServedVersion): Promise<Pick<Finding, 'passed' | 'detail'>> {
  const { config, configText } = served.source;
  if (isBlank(configText)) return { passed: false, detail: 'Its config is empty.' };
  const { grade, reason, wasSkipped, matchesPython } = await smokeTest(served, new AbortController().signal);
  if (grade !== GRADE.passed) return { passed: false, detail: `${reason}` };
  if (matchesPython)
    return {
      passed: true,
      detail: `It gives Python's stored answers${wasSkipped ? '' : ', and answers as its config says'}.`,
    };
  const why = config.input.length === 0 ? 'no config lists its inputs' : 'its inputs are too large to synthesise';
  return {
    passed: true,
    detail: wasSkipped ? `It loads. It was not tried, since ${why}.` : 'It answers as its config says.',
  };
}
