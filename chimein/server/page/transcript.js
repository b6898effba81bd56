// The conversation: stored events, and under them whatever is not stored yet. A reply takes its place among the
// stored lines only when it ends, so the order is the same after a reload.

import { $, element } from "./dom.js";
import { History } from "./history.js";
import { Rows, disclosure, line, plain, rendered } from "./rows.js";

const TURN_ENDS = ["response", "delegate", "silence", "error"];

export class Transcript {
  #drafts = new Map();
  #thoughts = new Map();
  #unsent = new Map();

  // `on` has the callbacks that `Rows` takes.
  constructor(me, call, on) {
    this.rows = new Rows($("log"), me, on);
    this.history = new History(call, (events) => this.rows.make(events));
  }

  async start(head) {
    // The socket will not bring the messages that are already in the history.
    this.#unsent.forEach((row, id) => row.classList.contains("stored") && this.withdraw(id));
    this.rows.clear();
    await this.history.start(head);
  }

  show(event) {
    if (event.type === "delta") return this.history.steadily(() => this.#write(event));
    if (event.type === "reasoning") return this.history.steadily(() => this.#think(event));
    if (!event.seq) return;
    const thought = TURN_ENDS.includes(event.type) && this.#thoughts.get(event.agent);
    this.history.steadily(() => {
      if (TURN_ENDS.includes(event.type)) this.#endTurn(event.agent);
      if (event.type === "message") this.withdraw(event.id);
    });
    this.history.add(event, thought);
    // Other rows may quote the message, as a job's result does.
    if (event.type === "deleted") this.history.refresh(event.of).catch(() => {});
  }

  showWorking(agents) {
    const text = agents.length ? `${agents.join(" and ")} ${agents.length > 1 ? "are" : "is"} working…` : "";
    this.history.steadily(() => ($("working").textContent = text));
  }

  waiting({ id, speaker, text }, why = "") {
    if (!this.#unsent.has(id)) {
      this.#unsent.set(id, line("mine unsent", speaker, plain(text), element("small", {})));
      $("unsent").append(this.#unsent.get(id));
    }
    this.#unsent.get(id).querySelector("small").textContent = why ? `Not sent yet. ${why}` : "Not sent yet";
  }

  // Its row stays until the stored message arrives, or it would vanish for a moment.
  stored(id, seq) {
    if (this.history.has(seq)) return this.withdraw(id);
    this.#unsent.get(id)?.classList.add("stored");
    this.#unsent.get(id)?.querySelector("small").replaceChildren("Sent");
  }

  withdraw(id) {
    this.#unsent.get(id)?.remove();
    this.#unsent.delete(id);
  }

  // Pieces sent while the link was down are gone. The stored reply brings the whole text.
  dropDrafts() {
    [...this.#drafts.keys(), ...this.#thoughts.keys()].forEach((agent) => this.#endTurn(agent));
  }

  #endTurn(agent) {
    for (const rows of [this.#drafts, this.#thoughts]) {
      rows.get(agent)?.remove();
      rows.delete(agent);
    }
  }

  // A piece that ends a line comes with the `html` of all the whole lines, and the `rest` after them.
  #write({ agent, text, html, rest }) {
    if (!this.#drafts.has(agent)) {
      const bubble = element("div", { className: "bubble", dir: "auto" }, element("span", { className: "plain" }));
      this.#drafts.set(agent, line("agent draft", agent, bubble));
      $("drafts").append(this.#drafts.get(agent));
    }
    const bubble = this.#drafts.get(agent).lastChild;
    const tail = bubble.lastChild;
    if (html === undefined) return tail.append(text);
    tail.textContent = rest;
    bubble.replaceChildren(...rendered(html).childNodes, tail);
  }

  #think({ agent, text }) {
    if (!this.#thoughts.has(agent)) {
      this.#thoughts.set(agent, Object.assign(disclosure("thought", `${agent}’s reasoning`), { open: true }));
      $("drafts").append(this.#thoughts.get(agent));
    }
    this.#thoughts.get(agent).lastChild.append(text);
  }
}
