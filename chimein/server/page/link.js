// The socket to one room. It reconnects from its cursor, and notices a server that has stopped answering.

import { hex, pathOf } from "./api.js";

const ROOM_DELETED = 4410;
const LONGEST_WAIT_MS = 5000;
// After missing more events than this, it is quicker to fetch the last page.
const MOST_REPLAYED = 500;
const PING_EVERY_MS = 10_000;
const PATIENCE_MS = 8000;

export class Link {
  #cursor = null;
  #created = null;
  #socket = null;
  #failures = 0;
  #deadline = null;

  // `on` has the callbacks start (given the room's details, whenever it must be read afresh), event, up and down.
  constructor(room, me, call, on) {
    Object.assign(this, { room, me, call, on });
    setInterval(() => this.check(), PING_EVERY_MS);
    this.#connect();
  }

  // A socket stays open when its server freezes or its network goes, so only an answer shows that it works.
  check() {
    if (this.#socket?.readyState !== WebSocket.OPEN || this.#deadline) return;
    this.#socket.send(JSON.stringify({ type: "ping" }));
    this.#expectAnswer();
  }

  async #connect() {
    try {
      // A refused socket does not say why, and this call does.
      const details = await this.call("GET", "");
      if (this.#cursor === null || details.seq - this.#cursor > MOST_REPLAYED) {
        await this.on.start(details);
        [this.#cursor, this.#created] = [details.seq, details.created];
      }
    } catch (error) {
      return this.#retry(error);
    }
    const query = new URLSearchParams({ after: this.#cursor, html: true, status: true, reasoning: !this.me.isGuest });
    if (this.#created !== null) query.set("created", this.#created);
    const url = new URL(`${pathOf(this.room)}/ws?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const secret = hex(new TextEncoder().encode(this.me.secret()));
    this.#socket = new WebSocket(url, secret ? ["chimein", `key.${secret}`] : ["chimein"]);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => this.#drop(code);
    this.#expectAnswer();
  }

  #receive(event) {
    clearTimeout(this.#deadline);
    this.#deadline = null;
    if (event.seq === 1) this.#created = event.at;
    this.#cursor = event.seq ?? this.#cursor;
    if (event.type === "status") {
      this.#failures = 0;
      this.on.up();
    }
    if (!event.code) this.on.event(event);
  }

  #expectAnswer() {
    this.#deadline = setTimeout(() => this.#drop(), PATIENCE_MS);
  }

  #drop(code) {
    clearTimeout(this.#deadline);
    this.#socket.onmessage = this.#socket.onclose = this.#deadline = null;
    this.#socket.close();
    if (code === ROOM_DELETED) [this.#cursor, this.#failures] = [null, 0];
    this.#retry();
  }

  #retry(error) {
    this.on.down(error);
    const wait = Math.min(250 * 2 ** this.#failures++, LONGEST_WAIT_MS);
    setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
  }
}
