// Joins labelled tokens into entities, as transformers' pipeline does with aggregation_strategy="simple".

export interface Entity {
  label: string;
  /** The mean probability of its tokens' labels. */
  score: number;
  /** In UTF-16 units, as JavaScript counts: the whole text's `slice(start, end)` is `text`. */
  start: number;
  end: number;
  text: string;
}

/** For each token of a text: its place, the index of its likeliest label, and that label's probability. */
export interface LabelledTokens {
  readonly starts: Uint32Array;
  readonly ends: Uint32Array;
  readonly classes: Uint32Array;
  readonly scores: Float32Array;
}

const OUTSIDE = 'O';

/** B-PER begins an entity. I-PER, or plain PER, goes on with one of the same kind. */
export function entitiesOf(text: string, tokens: LabelledTokens, labels: readonly string[]): Entity[] {
  const { starts, ends, classes, scores } = tokens;
  const kinds = labels.map((label) => label.replace(/^[BI]-/, ''));
  const labelAt = (token: number) => labels[classes[token] as number] as string;
  const goesOn = (token: number) =>
    !labelAt(token).startsWith('B-') && kinds[classes[token] as number] === kinds[classes[token - 1] as number];
  const entities: Entity[] = [];
  for (let first = 0, last = 0; first < classes.length; first = ++last) {
    while (last + 1 < classes.length && goesOn(last + 1)) last++;
    const label = labelAt(first).slice(labelAt(first).indexOf('-') + 1);
    if (label === OUTSIDE) continue;
    const score = scores.subarray(first, last + 1).reduce((sum, each) => sum + each, 0) / (last + 1 - first);
    const [start, end] = [starts[first] as number, ends[last] as number];
    entities.push({ label, score, start, end, text: text.slice(start, end) });
  }
  return entities;
}
