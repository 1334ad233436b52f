// Mounts the handler as routes of a Fastify app, so that the app's hooks run first.
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Settings } from '../settings/options.js';
import { OPENAI_PATHS } from './routes.js';
import type { HttpTransport } from './transport.js';

interface FastifyReply {
  readonly raw: ServerResponse;
  getHeaders(): OutgoingHttpHeaders;
  hijack(): unknown;
}

/** The parts of Fastify's API that are used here. Fastify is not a dependency. */
interface FastifyScope {
  readonly prefix: string;
  removeAllContentTypeParsers(): void;
  addContentTypeParser(
    type: string,
    parse: (request: unknown, body: unknown, done: (error: null) => void) => void,
  ): void;
  all(path: string, handle: (request: { raw: IncomingMessage }, reply: FastifyReply) => void): unknown;
}

/** A plugin has a scope of its own, so the app's routes keep their body parsers. */
export function mountInFastify(app: object, transport: HttpTransport, { metricsPath, openai }: Settings): void {
  const scope = app as FastifyScope;
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser('*', (_request, _body, done) => done(null));
  const prefixSteps = scope.prefix.split('/').filter(Boolean).length;
  // Fastify refuses a second route with the same path. With a wildcard, a route of the app's own wins instead.
  const openAiPaths = openai === false ? [] : OPENAI_PATHS.map((path) => `${path}*`);
  for (const path of ['/v2', '/v2/*', ...openAiPaths, ...(metricsPath ? [metricsPath] : [])]) {
    scope.all(path, ({ raw }, reply) => {
      for (const [name, value] of Object.entries(reply.getHeaders()))
        if (value !== undefined) reply.raw.setHeader(name, value);
      reply.hijack();
      const url = (raw.url ?? '').split('/').toSpliced(1, prefixSteps).join('/');
      transport.handle(raw, reply.raw, undefined, url);
    });
  }
}

/**
 * Whether the caller runs inside a Fastify hook, where the handler would bypass the app's authentication. A hook passes
 * plain Node objects with no public mark of Fastify, so only the stack shows this. It decides only a warning.
 */
export function isInFastifyHook(): boolean {
  return /[/\\]fastify[/\\]lib[/\\]hooks\.js/.test(new Error().stack ?? '');
}
