/** Messages and progress go to stderr, which leaves stdout to results. */
export function say(message: string): void {
  process.stderr.write(`${process.stderr.isTTY ? '\r\x1b[K' : ''}${message}\n`);
}

export interface Progress {
  update(): void;
  /** Prints the final state as a permanent line. */
  finish(): void;
}

/** A progress line. It is redrawn in place on a terminal, and printed every five seconds to a log. */
export function progress(describe: () => string): Progress {
  const { isTTY, columns } = process.stderr;
  const interval = isTTY ? 100 : 5000;
  let shownAt = performance.now();
  return {
    update() {
      if (performance.now() - shownAt < interval) return;
      shownAt = performance.now();
      process.stderr.write(isTTY ? `\r\x1b[K${describe().slice(0, (columns || 80) - 1)}` : `${describe()}\n`);
    },
    finish: () => say(describe()),
  };
}

export function megabytes(bytes: number): string {
  return `${(Math.ceil(bytes / 1e5) / 10).toFixed(1)} MB`;
}
