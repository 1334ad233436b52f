import { isPlainObject } from '../../support/objects.js';
import { flag, oneOf, wholeNumber } from '../../values/input/options.js';

/** Files of version 1 have only `maxLength`. */
export function readTextSection(value: unknown) {
  const {
    maxLength,
    truncationSide = 'right',
    cleanUpSpaces = false,
    promptRoom = 0,
  } = isPlainObject(value) ? value : {};
  return {
    maxLength: maxLength ? wholeNumber(1)(maxLength, 'text.maxLength') : Infinity,
    truncationSide: oneOf(['left', 'right'])(truncationSide, 'text.truncationSide'),
    cleanUpSpaces: flag(cleanUpSpaces, 'text.cleanUpSpaces'),
    /** The most tokens that one of the model's prompts or its template adds to a text. */
    promptRoom: wholeNumber(0)(promptRoom, 'text.promptRoom'),
  };
}
