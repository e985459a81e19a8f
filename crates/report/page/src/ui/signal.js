// A value that several views share.

/** @template T */
export class Signal {
  /** @type {(() => void)[]} */
  #listeners = [];

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener();
  }

  /** Calls `listener` at each change. @param {() => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
  }

  /** Calls `listener` now as well. @param {() => void} listener */
  follow(listener) {
    this.listen(listener);
    listener();
  }
}
