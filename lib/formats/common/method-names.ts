/** The name of the method that a program in a .pt2 file becomes. PyTorch's default name for a program is `model`. */
export function methodNameOf(program: string, all: ReadonlySet<string>): string {
  return all.size === 1 || (program === 'model' && !all.has('forward')) ? 'forward' : program;
}
