/** The storage format of each packed weight in the optimised `forward`, in order. */
export const formatsOf = (model) =>
  Array.from(
    model
      .method('forward')
      .listing()
      .matchAll(/dtype="(\w+)"/g),
    ([, name]) => name,
  );
