export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

export function listNames(names: readonly unknown[]): string {
  const shown = names.slice(0, 12).map((name) => shorten(String(name), 60));
  return names.length > shown.length ? `${shown.join(', ')} and ${names.length - shown.length} more` : shown.join(', ');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function formatShape(shape: readonly number[]): string {
  return `[${shape.join(', ')}]`;
}
