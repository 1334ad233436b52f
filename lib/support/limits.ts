/** The most levels of containers in one value, and the most axes of one tensor. */
export const MAX_DEPTH = 64;

/** The most values in one call, not counting the elements of tensors. A shared reference counts at each use. */
export const MAX_VALUES = 2 ** 22;

/** The most arrays, objects and Maps in one call. Each takes far more memory than a number does. */
export const MAX_CONTAINERS = 2 ** 20;

/** The most tensor elements that one tensor or call may hold in plain arrays. Typed arrays have no such limit. */
export const MAX_PLAIN_ELEMENTS = 2 ** 27;

/** The most characters in a path, such as `inputs[0].image`. */
export const MAX_PATH_LENGTH = 2 ** 14;

/** The longest delay of a timer. Node fires a timer with a longer delay immediately. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
