/** The method that a program of a .pt2 file becomes. PyTorch names a lone one `model`. */
export function methodNameOf(program: string, all: ReadonlySet<string>): string {
  return all.size === 1 || (program === 'model' && !all.has('forward')) ? 'forward' : program;
}
