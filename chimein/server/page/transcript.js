// Events as people see them. Every string goes in as a text node, never as markup.

const MAX_ROWS = 2000;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const disclosure = (className, summary, ...body) =>
  element("details", className, element("summary", "", summary), element("div", "", ...body));

function why(turn) {
  const odds = turn.p_speak === null ? [] : [`cues: ${Math.round(turn.p_speak * 100)}% to speak`];
  return [...new Set([turn.cause, ...turn.reasons]), ...odds].join(" · ");
}

export class Transcript {
  #unstored = new Map();
  #drafts = new Map();
  #thoughts = new Map();
  #jobs = new Map();

  constructor(log, tray, me, cancel) {
    Object.assign(this, { log, tray, me, cancel });
  }

  show(event) {
    this.#views[event.type]?.(event);
    if (event.seq && event.agent) this.#thoughts.delete(event.agent);
  }

  sending(message) {
    this.#unstored.set(message.id, this.#add(this.#line(message.speaker, message.text, "mine unstored")));
  }

  withdraw(id) {
    this.#unstored.get(id)?.remove();
    this.#unstored.delete(id);
  }

  // Pieces sent while the link was down are gone. The stored reply brings the whole text.
  dropDrafts() {
    this.#drafts.forEach((draft) => draft.remove());
    this.#drafts.clear();
  }

  clear() {
    this.dropDrafts();
    this.#jobs.clear();
    this.tray.replaceChildren();
    this.log.replaceChildren(...this.#unstored.values());
  }

  #views = {
    message: ({ id, speaker, text, frames, at }) => {
      this.withdraw(id);
      const images = frames ? [`[${frames} image${frames > 1 ? "s" : ""}]`] : [];
      this.#add(this.#line(speaker, [text, ...images].join(" ").trim(), speaker === this.me ? "mine" : "", at));
    },
    delta: ({ agent, text }) => {
      if (!this.#drafts.has(agent)) this.#drafts.set(agent, this.#add(this.#line(agent, "", "agent draft")));
      this.#drafts.get(agent).ariaBusy = "true";
      this.#drafts.get(agent).lastChild.append(text);
    },
    reasoning: ({ agent, text }) => {
      if (!this.#thoughts.has(agent)) {
        const thought = disclosure("aside thought", `${agent}’s reasoning`);
        this.#thoughts.set(agent, this.#add(Object.assign(thought, { open: true })));
      }
      this.#thoughts.get(agent).lastChild.append(text);
    },
    silence: (turn) => {
      const mark = disclosure("aside silence", `${turn.agent} stayed quiet`, why(turn));
      mark.classList.toggle("mine", this.log.lastChild?.classList.contains("mine") ?? false);
      this.#add(mark);
    },
    response: (turn) => {
      this.#speech(turn);
      if (turn.cut) this.#add(element("p", "aside", "The reply was cut short."));
      else if (!turn.text) this.#add(element("p", "aside", `${turn.agent} gave an empty reply.`));
    },
    delegate: (turn) => {
      this.#speech(turn);
      const stop = Object.assign(element("button", "", "Cancel"), { onclick: () => this.cancel(turn.job) });
      const label = element("span", "", element("b", "", turn.to ?? "No delegate"), ` ${turn.question}`);
      const job = element("li", "", label, element("small", ""), stop);
      this.#jobs.set(turn.job, job);
      this.tray.append(job);
    },
    progress: ({ job, text }) => this.#jobs.get(job)?.querySelector("small").replaceChildren(text),
    result: ({ job, to, outcome, question, text, media }) => {
      this.#jobs.get(job)?.remove();
      this.#jobs.delete(job);
      // Only data is shown as a picture, since an address would have the browser call another site.
      const extras = media.map((item) =>
        item.startsWith("data:image/")
          ? Object.assign(element("img", ""), { src: item, alt: `A picture from ${to}` })
          : `\n${item}`,
      );
      this.#add(disclosure("aside result", `${to ?? "Routing"} ${outcome}: ${question}`, text, ...extras));
    },
    summary: ({ memory }) =>
      this.#add(disclosure("aside", "Older messages have left the prompt", memory.join("\n") || "No notes were kept.")),
    delayed: ({ text }) => this.#add(element("p", "aside", text)),
    error: ({ text }) => this.#add(element("p", "aside problem", text)),
  };

  #speech({ agent, text, at }) {
    const line = text ? [this.#line(agent, text, "agent", at)] : [];
    if (this.#drafts.has(agent)) this.#drafts.get(agent).replaceWith(...line);
    else line.forEach((each) => this.#add(each));
    this.#drafts.delete(agent);
  }

  #line(speaker, text, kind, at = Date.now() / 1000) {
    const time = new Date(at * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
    // A person can take an agent's name, but not its badge.
    const badge = kind.includes("agent") ? [element("span", "badge", "AI")] : [];
    const byline = element("div", "byline", element("bdi", "", speaker), ...badge, element("time", "", time));
    return element("article", kind, byline, Object.assign(element("p", "", text), { dir: "auto" }));
  }

  #add(row) {
    this.log.append(row);
    if (this.log.childElementCount > MAX_ROWS) this.log.firstChild.remove();
    return row;
  }
}
