// One of OpenAI's routes as an exchange of the inference core: how its request is read, and its answer written.
import type { InferExchange } from '../core/infer.js';
import type { Endpoint, Translation } from '../openai/endpoint.js';
import { assertTask } from '../openai/endpoints.js';
import type { InferResponse } from '../protocol/messages.js';
import type { Fields } from '../protocol/read-request.js';
import { EVENT_HEADERS, eventOf } from './generate.js';
import type { Reply } from './reply.js';

export type Codec = Pick<InferExchange<Reply>, 'read' | 'reply' | 'sendPart'>;

export function openAiCodec(endpoint: Endpoint, fields: Fields, sendEvents: (events: string) => void): Codec {
  let translation: Translation;
  const eventsOf = (part: InferResponse, isLast: boolean) =>
    'events' in translation ? translation.events(part, isLast).map(eventOf).join('') : '';
  return {
    read(served) {
      assertTask(served, endpoint.task);
      translation = endpoint.translate(fields);
      return translation.request;
    },
    sendPart: fields.stream === true ? (_, part) => sendEvents(eventsOf(part, false)) : undefined,
    async reply(_, response) {
      if ('events' in translation)
        return { status: 200, headers: { ...EVENT_HEADERS }, body: eventsOf(response, true) };
      const { type, body } = await translation.content(response);
      // A browser must not take a transcript for a page.
      return { status: 200, headers: { 'Content-Type': type, 'X-Content-Type-Options': 'nosniff' }, body };
    },
  };
}
