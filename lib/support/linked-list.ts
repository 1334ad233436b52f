export interface Link<T> {
  readonly item: T;
  previous: Link<T> | undefined;
  next: Link<T> | undefined;
}

/** A queue that removes any item in constant time. An array or a Set is slow at removing from the front. */
export class LinkedList<T> {
  first: Link<T> | undefined;
  size = 0;
  #last: Link<T> | undefined;

  add(item: T): Link<T> {
    const link: Link<T> = { item, previous: this.#last, next: undefined };
    if (this.#last) this.#last.next = link;
    else this.first = link;
    this.#last = link;
    this.size++;
    return link;
  }

  /** Removes the first item, and returns it. */
  take(): T | undefined {
    const { first } = this;
    if (first) this.remove(first);
    return first?.item;
  }

  remove(link: Link<T>): void {
    const { previous, next } = link;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    link.previous = link.next = undefined;
    this.size--;
  }
}
