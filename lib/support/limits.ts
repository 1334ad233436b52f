/** Levels of containers in one value, and axes of one tensor. */
export const MAX_DEPTH = 64;

/** Values in one call, not counting the elements of tensors. Shared references count each time they appear. */
export const MAX_VALUES = 2 ** 22;

/** Arrays, objects and Maps among those values. Each costs far more memory than a number does. */
export const MAX_CONTAINERS = 2 ** 20;

/** Elements that one tensor, or one call, gives as plain arrays. Typed arrays have no such limit. */
export const MAX_PLAIN_ELEMENTS = 2 ** 27;

/** Characters in a path. */
export const MAX_PATH_LENGTH = 2 ** 14;

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
