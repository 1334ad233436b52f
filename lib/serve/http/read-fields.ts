// The body of one of OpenAI's routes as fields, from JSON or from a multipart form.
import { isPlainObject } from '../../support/objects.js';
import { invalid, ProtocolError, quote } from '../protocol/errors.js';
import { type Fields, mistyped } from '../protocol/read-request.js';
import { readJson } from './read-json.js';

/** The values reach the event loop as objects, so there are fewer than the infer route allows. */
const MAX_VALUES = 2 ** 19;

/** No route has as many fields. Each part is an object on the heap, so the parts are counted before they are parsed. */
const MAX_FORM_PARTS = 64;

function readJsonFields(body: Buffer, maxValues: number): Fields {
  const document =
    maxValues < MAX_VALUES ? readJson(body, maxValues) : readJson(body, MAX_VALUES, 'Split the request.');
  if (!isPlainObject(document)) throw mistyped('The body', 'a JSON object', document);
  return document;
}

function assertFewParts(body: Buffer, boundary: string): void {
  let delimiters = 0;
  for (let at = body.indexOf(`--${boundary}`); at >= 0; at = body.indexOf(`--${boundary}`, at + 1)) {
    if (delimiters++ > MAX_FORM_PARTS)
      throw new ProtocolError('too-large', `The form has more than the limit of ${MAX_FORM_PARTS} parts.`);
  }
}

/** A file becomes its bytes, and the values of a name such as `include[]` become a list under `include`. */
async function readFormFields(body: Buffer, contentType: string): Promise<Fields> {
  const boundary = /^multipart\/form-data\s*;.*?\bboundary="?([^";]{1,70})/i.exec(contentType)?.[1];
  if (!boundary) throw invalid('The body must be multipart/form-data, with its boundary in the Content-Type.');
  assertFewParts(body, boundary);
  const headers = { 'Content-Type': `multipart/form-data; boundary="${boundary}"` };
  const form = await new Response(body, { headers }).formData().catch(() => {
    throw invalid('The body is not valid multipart/form-data.');
  });
  const fields = new Map<string, unknown>();
  for (const [key, part] of form) {
    const name = key.replace(/\[\]$/, '');
    if (name === key && fields.has(name)) throw invalid(`${quote(name)}: the form has this field twice.`);
    const value = typeof part === 'string' ? part : new Uint8Array(await part.arrayBuffer());
    fields.set(name, name === key ? value : [fields.get(name) ?? [], value].flat());
  }
  return Object.fromEntries(fields);
}

export interface FieldsSource {
  readonly body: Uint8Array;
  /** The request's Content-Type if the route takes a form, and undefined if it takes JSON. */
  readonly formType: string | undefined;
  readonly maxValues: number;
}

export async function readBodyFields({ body, formType, maxValues }: FieldsSource): Promise<Fields> {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  return formType === undefined ? readJsonFields(bytes, maxValues) : await readFormFields(bytes, formType);
}
