import type { TaskName } from '../backends/backend.js';
import { invalid, quote } from '../protocol/errors.js';
import type { ServedVersion } from '../repository/served-version.js';
import { chatCompletions } from './chat.js';
import { completions } from './completions.js';
import { embeddings } from './embeddings.js';
import type { Endpoint } from './endpoint.js';
import { rerank } from './rerank.js';
import { transcriptions, translations } from './transcriptions.js';

/** The routes that run a model, by path. Each takes POST. */
export const ENDPOINTS: ReadonlyMap<string, Endpoint> = new Map([
  ['/v1/chat/completions', chatCompletions],
  ['/v1/completions', completions],
  ['/v1/embeddings', embeddings],
  ['/v1/audio/transcriptions', transcriptions],
  ['/v1/audio/translations', translations],
  ['/v1/rerank', rerank],
  ['/v2/rerank', rerank],
]);

export function assertTask({ name, parts }: ServedVersion, wanted: TaskName): void {
  const { task } = parts.backend;
  if (task === wanted) return;
  const [path = '/v2/models/NAME/infer'] = [...ENDPOINTS].find(([, endpoint]) => endpoint.task === task) ?? [];
  const reason = task ? 'is for another task' : 'was not made by libtorch-node export, or is served as one method';
  throw invalid(`model: ${quote(name)} cannot ${wanted}, because it ${reason}. Call it at ${path}.`);
}
