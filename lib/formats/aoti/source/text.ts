/** The groups of each match. */
export function captures(text: string, pattern: RegExp | string): string[][] {
  return Array.from(text.matchAll(new RegExp(pattern, 'g')), (match) => match.slice(1));
}
