// The stretch of a room's stored events that is on the page. It moves as the reader scrolls, and never holds
// more than MOST_ROWS, so a long room is as quick as a short one.

import { $ } from "./dom.js";

const PAGE = 200;
const MOST_ROWS = 1000;
const NEAR_PX = 600;
const RETRY_MS = 2000;

export class History {
  // The `seq` of the first and last events on the page, and of the room's last.
  #first = 1;
  #last = 0;
  #head = 0;
  // The request under way. An answer to any other has been overtaken, and is dropped.
  #loading = null;
  // Whether the reader has asked for the latest events, and more came while those were fetched.
  #isCatchingUp = false;

  // `rowsFor` makes the elements for a list of events. Each has its `event`, and that `seq` in `data-seq`.
  constructor(call, rowsFor) {
    Object.assign(this, { call, rowsFor, log: $("log"), scroller: $("scroller") });
    this.scroller.onscroll = () => this.#fill();
    this.scroller.onkeydown = (press) => this.#step(press);
    $("first").onclick = () => this.#jump("after=0").catch(() => {});
    $("latest").onclick = () => this.showLatest();
  }

  async start(head) {
    this.#head = head;
    await this.#jump(`before=${head + 1}`);
  }

  showLatest() {
    if (this.#last < this.#head) this.#jump(`before=${this.#head + 1}`).catch(() => {});
    else this.scroller.scrollTop = 0;
  }

  has(seq) {
    return seq <= this.#head;
  }

  // A new event, with any row that leads up to it. One that is not next on the page waits for its turn.
  add(event, leadIn) {
    this.#head = Math.max(this.#head, event.seq);
    const hasRoom = this.#isAtBottom || this.log.childElementCount < MOST_ROWS;
    this.steadily(() => {
      if (event.seq !== this.#last + 1 || !hasRoom) return this.rowsFor([event]); // It may change an older row.
      if (leadIn) this.log.appendChild(leadIn).dataset.seq = event.seq;
      this.#append([event]);
    });
    this.#fill();
  }

  // Fetch the events from `seq` on again, and redraw those that the store has since rewritten.
  async refresh(seq) {
    const { events } = await this.call("GET", `/events?after=${seq - 1}&limit=${PAGE}&html=true`);
    const rows = new Map([...this.log.children].map((row) => [row.event?.seq, row]));
    for (const event of events) {
      const row = rows.get(event.seq);
      const isChanged = row && JSON.stringify(row.event) !== JSON.stringify(event);
      if (isChanged) this.steadily(() => row.replaceWith(...this.rowsFor([event])));
    }
  }

  // Make a change without moving what the reader is looking at. One who is at the bottom stays there.
  steadily(change, staysAtBottom = this.#isAtBottom) {
    const { top } = this.scroller.getBoundingClientRect();
    const anchor = !staysAtBottom && [...this.log.children].find((row) => row.getBoundingClientRect().bottom > top);
    const before = anchor && anchor.getBoundingClientRect().top;
    change();
    if (anchor?.isConnected) this.scroller.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  // The scroller is reversed, so its `scrollTop` is 0 at the bottom and negative above.
  get #isAtBottom() {
    return this.scroller.scrollTop > -5;
  }

  async #jump(query) {
    await this.#load(query, (events) => {
      this.#isCatchingUp = query.startsWith("before");
      [this.#first, this.#last] = [events[0]?.seq ?? 1, 0];
      this.log.replaceChildren();
      this.#append(events);
      this.scroller.scrollTop = this.#isCatchingUp ? 0 : -this.scroller.scrollHeight;
    });
  }

  #fill() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    const isBehind = this.#last < this.#head;
    this.#isCatchingUp &&= isBehind;
    const beginning = this.#head ? "This is the start of the room." : "Talk among yourselves, or ask the agent by name.";
    $("top").textContent = this.#first > 1 ? "Loading earlier messages…" : beginning;
    $("present").hidden = isBehind;
    $("jumps").hidden = !isBehind && scrollTop > -clientHeight / 2;
    if (this.#loading) return;
    if (this.#first > 1 && scrollHeight - clientHeight + scrollTop < NEAR_PX) {
      this.#extend(`before=${this.#first}`, (events) => this.#prepend(events));
    } else if (isBehind && scrollTop > -NEAR_PX) {
      this.#extend(`after=${this.#last}`, (events) => this.#append(events.filter(({ seq }) => seq > this.#last)));
    }
  }

  #extend(query, place) {
    this.#load(query, (events) => this.steadily(() => place(events), this.#isCatchingUp)).catch(() => {});
  }

  async #load(query, place) {
    const loading = (this.#loading = this.call("GET", `/events?${query}&limit=${PAGE}&html=true`));
    let events = [];
    try {
      ({ events } = await loading);
      if (this.#loading === loading) place(events);
    } finally {
      if (this.#loading === loading) this.#loading = null;
      // Asking again at once would spin, if the server is down or the room has just been erased.
      if (events.length || !this.#head) this.#fill();
      else setTimeout(() => this.#fill(), RETRY_MS);
    }
  }

  #append(events) {
    this.log.append(...this.rowsFor(events));
    this.#last = events.at(-1)?.seq ?? this.#last;
    while (this.log.childElementCount > MOST_ROWS) {
      this.#first = Number(this.log.firstChild.dataset.seq) + 1;
      this.log.firstChild.remove();
    }
  }

  #prepend(events) {
    this.log.prepend(...this.rowsFor(events));
    this.#first = events[0]?.seq ?? this.#first;
    while (this.log.childElementCount > MOST_ROWS) {
      this.#last = Number(this.log.lastChild.dataset.seq) - 1;
      this.log.lastChild.remove();
    }
  }

  // The conversation is one stop for the Tab key, however long it is. Inside it, the arrow keys move.
  #step(press) {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[press.key];
    if (!direction) return;
    const stops = [...this.scroller.querySelectorAll("[tabindex='-1']")].filter((stop) => stop.checkVisibility());
    const { bottom } = this.scroller.getBoundingClientRect();
    const lastInView = () => stops.findLast((stop) => stop.getBoundingClientRect().top < bottom);
    const at = stops.indexOf(press.target);
    (at < 0 ? lastInView() : stops[at + direction])?.focus();
    press.preventDefault();
  }
}
