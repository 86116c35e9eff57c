// A binary heap of the events to come. Two at the same time keep the order in which they were added.
interface Event {
  at: number;
  order: number;
  /** Cleared to cancel the event. */
  run: (() => void) | undefined;
}

const isBefore = (a: Event, b: Event) => a.at < b.at || (a.at === b.at && a.order < b.order);

export class EventQueue {
  readonly #heap: Event[] = [];
  #added = 0;

  add(at: number, run: () => void): Event {
    const heap = this.#heap;
    const event = { at, order: this.#added++, run };
    let place = heap.length;
    while (place > 0 && isBefore(event, heap[(place - 1) >> 1])) {
      heap[place] = heap[(place - 1) >> 1];
      place = (place - 1) >> 1;
    }
    return (heap[place] = event);
  }

  next(): Event | undefined {
    while (this.#heap.length > 0) {
      const event = this.#takeFirst();
      if (event.run) return event;
    }
    return undefined;
  }

  #takeFirst() {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (heap.length === 0) return first;
    let place = 0;
    for (let child = 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[place] = heap[child];
      place = child;
    }
    heap[place] = last;
    return first;
  }
}
