/** A Map that forgets the entry which was set longest ago, once it holds more than its limit. */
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

  /** For entries that are told apart by comparing them, where making a key would cost more. */
  find(matches: (item: Item) => boolean): Item | undefined {
    for (const item of this.values()) if (matches(item)) return item;
    return undefined;
  }
}
