export class LruCache {
  #entries = new Map();
  #capacity;

  constructor(capacity) {
    this.#capacity = capacity;
  }

  has(key) {
    return this.#entries.has(key);
  }

  get(key) {
    if (this.has(key)) this.set(key, this.#entries.get(key));
    return this.#entries.get(key);
  }

  set(key, value) {
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size > this.#capacity)
      this.#entries.delete(this.#entries.keys().next().value);
  }

  /** Return the cached promise, or else cache that of `load()` unless it rejects. */
  getOrLoad(key, load) {
    if (!this.has(key)) {
      this.set(key, load());
      this.get(key).catch(() => this.#entries.delete(key));
    }
    return this.get(key);
  }
}
