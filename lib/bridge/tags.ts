/**
 * Values cross to and from the addon on a tape of float64 words, so that a call costs one Node-API call however many
 * leaves it has. Bytes are padded to whole words. native/engine/wire/tape.h is the other side and gives each tag's layout.
 */
export const Tag = {
  None: 0,
  Bool: 1,
  Number: 2,
  Int: 3,
  String: 4,
  Bytes: 5,
  InlineTensor: 6,
  BufferTensor: 7,
  DeviceTensor: 8,
  Assembly: 9,
  List: 10,
  Tuple: 11,
  Record: 12,
  Dict: 13,
  Enum: 14,
  Device: 15,
  Complex: 16,
  Object: 17,
  Default: 18,
  ResidentTensor: 19,
  CutTensor: 20,
  Handle: 21,
  Part: 22,
} as const;

/** A larger tensor travels as an attachment, which saves one copy but costs Node-API calls. */
export const MAX_INLINE_BYTES = 4096;
