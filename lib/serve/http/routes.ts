import type { Endpoint } from '../openai/endpoint.js';
import { ENDPOINTS } from '../openai/endpoints.js';
import { invalid } from '../protocol/errors.js';

export type Operation =
  | 'live'
  | 'ready'
  | 'modelReady'
  | 'server'
  | 'metadata'
  | 'config'
  | 'stats'
  | 'infer'
  | 'generate'
  | 'generateStream'
  | 'index'
  | 'load'
  | 'unload'
  | 'metrics'
  | 'openAiEndpoint'
  | 'openAiModels'
  | 'unsupported'
  | 'unknown';

export interface Route {
  readonly operation: Operation;
  /** Undefined if the route answers every method alike. */
  readonly method: 'GET' | 'POST' | undefined;
  readonly model: string | undefined;
  readonly version: string | undefined;
  /** Set where errors take OpenAI's form. */
  readonly isOpenAi?: true;
  readonly endpoint?: Endpoint;
}

const MODEL = '/v2/models/([^/]+)(?:/versions/([^/]+))?';

const ROUTES = (
  [
    ['POST', `${MODEL}/infer`, 'infer'],
    ['POST', `${MODEL}/generate`, 'generate'],
    ['POST', `${MODEL}/generate_stream`, 'generateStream'],
    ['GET', '/v2/health/live', 'live'],
    ['GET', '/v2/health/ready', 'ready'],
    ['GET', `${MODEL}/ready`, 'modelReady'],
    ['GET', `${MODEL}/config`, 'config'],
    ['GET', `${MODEL}/stats`, 'stats'],
    ['GET', MODEL, 'metadata'],
    ['GET', '/v2', 'server'],
    ['POST', '/v2/repository/index', 'index'],
    ['POST', '/v2/repository/models/([^/]+)/load', 'load'],
    ['POST', '/v2/repository/models/([^/]+)/unload', 'unload'],
    [undefined, '/v2/(?:(?:system|cuda)sharedmemory|trace|logging)(?:/.*)?', 'unsupported'],
    [undefined, `${MODEL}/trace/setting`, 'unsupported'],
  ] as const
).map(([method, path, operation]) => ({ method, operation, pattern: new RegExp(`^${path}/?$`) }));

const UNKNOWN_ROUTE: Route = { operation: 'unknown', method: undefined, model: undefined, version: undefined };

const METRICS_ROUTE: Route = { ...UNKNOWN_ROUTE, operation: 'metrics', method: 'GET' };

/** The beginnings of the paths under /v1 that have routes. */
export const OPENAI_PATHS = ['/v1/models', ...ENDPOINTS.keys()].filter((path) => path.startsWith('/v1/'));

export const unknownRoute = (url: string): Route =>
  url.startsWith('/v1/') ? { ...UNKNOWN_ROUTE, isOpenAi: true } : UNKNOWN_ROUTE;

function matchOpenAiRoute(path: string): Route | undefined {
  const base = { ...UNKNOWN_ROUTE, isOpenAi: true } as const;
  const endpoint = ENDPOINTS.get(path);
  if (endpoint) return { ...base, operation: 'openAiEndpoint', method: 'POST', endpoint };
  const match = /^\/v1\/models(?:\/([^/]+))?$/.exec(path);
  return match ? { ...base, operation: 'openAiModels', method: 'GET', model: match[1] } : undefined;
}

/** Undefined for a URL that is not the server's. Names are still percent-encoded. */
export function matchRoute(url: string, metricsPath: string | false, hasOpenAiRoutes: boolean): Route | undefined {
  const query = url.indexOf('?');
  const path = query < 0 ? url : url.slice(0, query);
  for (const { method, operation, pattern } of ROUTES) {
    const match = pattern.exec(path);
    if (match) return { operation, method, model: match[1], version: match[2] };
  }
  const bare = path.replace(/\/$/, '');
  if (bare === metricsPath) return METRICS_ROUTE;
  return hasOpenAiRoutes ? matchOpenAiRoute(bare) : undefined;
}

export function decodeName(encoded = ''): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    throw invalid("The model's name is not valid percent-encoding.");
  }
}
