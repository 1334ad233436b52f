import { isPlainObject } from '../../support/objects.js';
import type { Signature } from '../schema/signature.js';

/** How the arguments were passed: spread, as one request, or as an item of a batch. */
export type CallStyle = 'call' | 'run' | 'batch';

function outline(value: unknown, depth = 0): string {
  const list = (parts: string[], total: number) => (total > parts.length ? [...parts, '…'] : parts).join(', ');
  if (depth < 3 && Array.isArray(value) && value.every((item) => typeof item === 'object')) {
    return `[${list(
      value.slice(0, 4).map((item) => outline(item, depth + 1)),
      value.length,
    )}]`;
  }
  if (depth >= 3 || !isPlainObject(value)) return Array.isArray(value) ? '[…]' : '…';
  const keys = Object.keys(value);
  const shown = keys.slice(0, 4).map((key) => (/^[a-z_$][\w$]*$/i.test(key) ? key : `${JSON.stringify(key)}: …`));
  return `{ ${list(shown, keys.length)} }`;
}

/** The corrected call, if a refused request would be accepted with one level of wrapping added or removed. */
export function suggestCall(
  signature: Signature,
  request: unknown,
  style: CallStyle,
  accepts: (request: unknown) => boolean,
): string | undefined {
  const asRequest = (text: string) => (style === 'batch' ? `batch([${text}, …])` : `run(${text})`);
  const asCall = (text: string) => `${signature.name === 'forward' ? 'forward' : 'call'}(${text})`;
  try {
    const only: unknown = Array.isArray(request) && request.length === 1 ? request[0] : undefined;
    if (only !== undefined && accepts(only)) {
      if (!Array.isArray(only)) return asRequest(outline(only));
      const names = only.map((item, index) =>
        isPlainObject(item) ? outline(item) : signature.parameters[index]?.name,
      );
      return style === 'call' ? asCall(names.join(', ')) : asRequest(`[${names.join(', ')}]`);
    }
    const first = signature.parameters[0]?.name;
    if (first === undefined || !accepts([request])) return undefined;
    const shown = outline(request) === '…' ? first : outline(request);
    return style === 'call' ? asCall(shown) : `${asRequest(`[${shown}]`)} or ${asRequest(`{ ${first}: ${shown} }`)}`;
  } catch {
    // A getter or proxy in the request threw. The caller reports its original error, with no suggestion.
    return undefined;
  }
}
