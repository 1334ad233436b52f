import { missingInput, unknownName } from '../../binding/contract.js';
import { badInput, invalid } from '../../protocol/errors.js';
import { MAX_TASK_ITEMS } from '../../protocol/limits.js';
import type { NamedTensor, Text } from '../../protocol/messages.js';

/** No picture or sound file is made of these characters alone. */
const NOT_BASE64 = /[^\w+/=\s-]/;

/** JSON cannot hold a file's bytes, so there they come as base64. */
const fileOf = (element: Text): Uint8Array =>
  typeof element === 'string' ? Buffer.from(element, NOT_BASE64.test(element) ? 'utf8' : 'base64') : element;

/** The BYTES inputs of a request to a task. Their shapes do not matter, since each element is one text or file. */
export class RawInputs {
  readonly #elements = new Map<string, readonly Text[]>();

  constructor(
    inputs: readonly NamedTensor[],
    private readonly known: readonly string[],
  ) {
    for (const { name, datatype, data } of inputs) {
      if (!known.includes(name)) throw unknownName('input', name, known);
      if (datatype !== 'BYTES') throw badInput(name, `expected the datatype BYTES, got ${datatype}.`);
      if (data.length > MAX_TASK_ITEMS) {
        throw badInput(name, `it has ${data.length} elements, and the limit is ${MAX_TASK_ITEMS}.`, 'too-large');
      }
      this.#elements.set(name, data);
    }
  }

  texts(name: string): string[] {
    return this.#all(name).map((each) => asText(each, name));
  }

  text(name: string): string {
    return asText(this.#only(name), name);
  }

  file(name: string): Uint8Array {
    return fileOf(this.#only(name));
  }

  textsOrPictures(): (string | Uint8Array)[] {
    if (this.#elements.size > 1) throw invalid(`Give one of ${this.known.join(' and ')}, and not both.`);
    return this.#elements.has('image') ? this.#all('image').map(fileOf) : this.texts('text');
  }

  #all(name: string): readonly Text[] {
    const elements = this.#elements.get(name);
    if (!elements) throw missingInput(name);
    return elements;
  }

  #only(name: string): Text {
    const [first, ...more] = this.#all(name);
    if (first === undefined || more.length > 0)
      throw badInput(name, 'it must have one element. Send a request for each.');
    return first;
  }
}

function asText(element: Text, name: string): string {
  if (typeof element !== 'string') throw badInput(name, 'it is not UTF-8.');
  return element;
}
