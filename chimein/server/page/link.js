// The connection to one room. It reconnects from its cursor, and sends again what was not stored.

const ROOM_DELETED = 4410;
const HISTORY = 300;
const LONGEST_WAIT_MS = 5000;
const TRY_AGAIN = [429, 503];

const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const address = (room, rest = "") => new URL(`v1/rooms/${encodeURIComponent(room)}${rest}`, location.href);

export async function describe(room, key) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key)); // A header holds bytes, not text.
  const reply = await fetch(address(room), { headers: key ? { authorization: `Bearer ${bytes}` } : {} });
  const body = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(body.error.message), { code: reply.status });
  return body;
}

export class Link {
  #cursor = null;
  #socket = null;
  #unstored = new Map();
  #failures = 0;

  // `on` has the callbacks event, status, refused and reset.
  constructor(room, key, on) {
    Object.assign(this, { room, key, on });
    this.#connect();
  }

  say(speaker, text) {
    const message = { id: hex(crypto.getRandomValues(new Uint8Array(16))), speaker, text };
    this.#unstored.set(message.id, message);
    this.#send(message);
    return message;
  }

  cancel(job) {
    this.#send({ type: "cancel", job });
  }

  #send(value) {
    if (value && this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(value));
  }

  async #connect() {
    try {
      const { seq } = await describe(this.room, this.key);
      if (this.#cursor > seq) this.#forget();
      this.#cursor ??= Math.max(seq - HISTORY, 0);
    } catch (error) {
      return this.#retry(error.code === 401 ? "The key has changed" : undefined);
    }
    const url = address(this.room, `/ws?after=${this.#cursor}&reasoning=true`);
    url.protocol = url.protocol.replace("http", "ws");
    const key = this.key ? [`key.${hex(new TextEncoder().encode(this.key))}`] : [];
    this.#socket = new WebSocket(url, ["chimein", ...key]);
    this.#socket.onopen = () => {
      this.#failures = 0;
      this.on.status("Connected");
      this.#unstored.forEach((message) => this.#send(message));
    };
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => {
      if (code === ROOM_DELETED) this.#forget();
      this.#retry();
    };
  }

  #receive(event) {
    this.#cursor = event.seq ?? this.#cursor;
    if (TRY_AGAIN.includes(event.code) && event.id) {
      setTimeout(() => this.#send(this.#unstored.get(event.id)), 1000);
      return this.on.refused(event.text);
    }
    const message = this.#unstored.get(event.id);
    this.#unstored.delete(event.id);
    if (event.code) this.on.refused(event.text, message);
    else this.on.event(event);
  }

  #forget() {
    this.#cursor = null;
    this.on.reset();
  }

  #retry(status = "Reconnecting…") {
    this.on.status(status);
    const wait = Math.min(250 * 2 ** this.#failures++, LONGEST_WAIT_MS);
    setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
  }
}
