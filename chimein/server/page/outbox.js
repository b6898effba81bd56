// Messages that the server has yet to store. The browser keeps each one until then, through reloads and outages.

import { hex } from "./api.js";
import { browser } from "./memory.js";

const RETRY_MS = 2000;
const WORTH_WAITING = [401, 429];

// Each has a key of its own, so that two tabs cannot overwrite each other's.
export const unsentMessages = () =>
  browser.keys("unsent").map((key) => browser.get(key)).filter(Boolean).sort((one, other) => one.at - other.at);

export class Outbox {
  #isSending = false;
  #timer = null;

  // `on` has the callbacks waiting (a message, and why it waits), stored (its id and seq) and refused.
  constructor(room, speaker, call, on) {
    Object.assign(this, { room, speaker, call, on });
    this.#mine().forEach((message) => on.waiting(message));
    this.#send();
  }

  // Returns whether the browser could keep it.
  add(text) {
    const id = hex(crypto.getRandomValues(new Uint8Array(16)));
    // `at` is the order of sending, so it must rise even if the clock does not.
    const at = Math.max(Date.now() / 1000, (this.#mine().at(-1)?.at ?? 0) + 0.001);
    const message = { id, room: this.room, speaker: this.speaker, text, at };
    const isKept = browser.set(["unsent", id], message);
    this.on.waiting(message);
    this.#send();
    return isKept;
  }

  forget(id) {
    browser.set(["unsent", id], null);
  }

  #mine() {
    return unsentMessages().filter(({ room, speaker }) => room === this.room && speaker === this.speaker);
  }

  // One at a time, to keep their order. Its id makes it safe to send a message twice.
  async #send() {
    if (this.#isSending) return;
    this.#isSending = true;
    clearTimeout(this.#timer);
    for (let message; (message = this.#mine()[0]); this.forget(message.id)) {
      const { id, speaker, text } = message;
      try {
        this.on.stored(id, (await this.call("POST", "/messages", { id, speaker, text })).seq);
      } catch (error) {
        if (error.code < 500 && !WORTH_WAITING.includes(error.code)) {
          this.on.refused(message, error.message);
          continue;
        }
        if (this.#mine()[0]?.id === id) this.on.waiting(message, error.code === 401 ? "" : error.message);
        this.#timer = setTimeout(() => this.#send(), RETRY_MS);
        break;
      }
    }
    this.#isSending = false;
  }
}
