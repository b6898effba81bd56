// What the browser keeps between visits. A key is a list, such as ["draft", room, name].

const PREFIX = "chimein:";
const named = (key) => PREFIX + JSON.stringify(key);

class Memory {
  // Holds what a full or forbidden storage refuses, so that the page still works until it is closed.
  #spare = new Map();

  constructor(kind) {
    try {
      this.storage = window[kind];
    } catch {
      this.storage = null;
    }
  }

  get(key) {
    return JSON.parse(this.#spare.get(named(key)) ?? this.storage?.getItem(named(key)) ?? "null");
  }

  // An empty value removes the key. Returns whether the value will outlast the page.
  set(key, value) {
    this.#spare.delete(named(key));
    try {
      if (value) this.storage.setItem(named(key), JSON.stringify(value));
      else this.storage.removeItem(named(key));
      return true;
    } catch {
      if (value) this.#spare.set(named(key), JSON.stringify(value));
      return false;
    }
  }

  keys(kind) {
    const names = new Set([...Object.keys(this.storage ?? {}), ...this.#spare.keys()]);
    const ours = [...names].filter((name) => name.startsWith(PREFIX));
    return ours.map((name) => JSON.parse(name.slice(PREFIX.length))).filter((key) => key[0] === kind);
  }
}

export const browser = new Memory("localStorage");
export const tab = new Memory("sessionStorage");
