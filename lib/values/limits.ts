/** Levels of containers in one value, and axes of one tensor. */
export const MAX_DEPTH = 64;

/** Values in one call, not counting the elements of tensors. Shared references count each time they appear. */
export const MAX_VALUES = 2 ** 22;

/** Elements of a tensor that is given as plain arrays. Typed arrays have no such limit. */
export const MAX_PLAIN_ELEMENTS = 2 ** 27;
