/** A Map that evicts the least recently set entry when it holds more than `limit`. */
export class BoundedMap<Key, Item> extends Map<Key, Item> {
  constructor(readonly limit: number) {
    super();
  }

  override set(key: Key, item: Item): this {
    this.delete(key);
    super.set(key, item);
    if (this.size > this.limit) this.delete(this.keys().next().value as Key);
    return this;
  }

  /** A linear search, for items that are cheaper to compare than to make a key for. */
  find(matches: (item: Item) => boolean): Item | undefined {
    for (const item of this.values()) if (matches(item)) return item;
    return undefined;
  }
}
