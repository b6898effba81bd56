// What each stored event looks like.

import { button, element, timeOf } from "./dom.js";
import { isMe } from "./identity.js";

// The runtime's causes, where they need putting into a reader's words. Any other is shown as it is.
const CAUSES = {
  "addressed to someone else": "That was addressed to someone else.",
  "may be addressed to someone else": "That seemed to be for someone else.",
  "addressed to the group": "That was said to everyone.",
  "closes the exchange": "That needed no answer.",
  "nothing points to the agent": "Nobody had asked the agent.",
  "the policy chose silence": "The room’s settings keep the agent quiet here.",
  "the model chose silence": "The agent had nothing to add.",
  "the model wrote nothing": "The agent had nothing to add.",
  "refused an action": "The action was refused.",
};
const OUTCOMES = {
  crashed: "failed",
  timeout: "took too long",
  cancelled: "was cancelled",
  expired: "was not approved in time",
  unknown: "was interrupted",
};

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.!?]$/.test(text) ? "" : "."}`;
export const note = (text, ...more) => element("p", { className: "aside" }, text, ...more);

export const disclosure = (className, summary, ...body) =>
  element(
    "details",
    { className: `aside ${className}` },
    element("summary", { tabIndex: -1 }, summary),
    element("div", {}, ...body),
  );

export function line(className, speaker, body, ...labels) {
  // A person can take an agent's name, but not its badge.
  const badge = className.includes("agent") ? [element("span", { className: "badge" }, "AI")] : [];
  const byline = element("div", { className: "byline" }, element("bdi", {}, speaker), ...badge, ...labels);
  return element("article", { className, tabIndex: -1 }, byline, body);
}

export const plain = (text) => element("div", { className: "bubble plain", dir: "auto" }, text);

// The one place where markup goes in. The server made it from Markdown, and escaped any HTML in that.
export function rendered(html) {
  const bubble = element("div", { className: "bubble", dir: "auto", innerHTML: html });
  bubble.querySelectorAll("a, pre, table").forEach((stop) => (stop.tabIndex = -1));
  return bubble;
}

export class Rows {
  // The latest edit or deletion of each message, by the message's `seq`.
  #changes = new Map();
  // An approval gives only a user id.
  #names = new Map();

  // `on` has the callbacks edit and delete, which are given a message.
  constructor(log, me, on) {
    Object.assign(this, { log, me, on });
  }

  clear() {
    this.#changes.clear();
  }

  // The elements for these events. Some events have none, and some change a row that is already on the page.
  make(events) {
    events.filter(({ type }) => type === "edited" || type === "deleted").forEach((change) => this.#change(change));
    return events.flatMap((event) => {
      const row = this.#views[event.type]?.(event);
      if (!row) return [];
      Object.assign(row, { event }).dataset.seq = event.seq;
      return [row];
    });
  }

  #change(change) {
    if (this.#changes.get(change.of)?.seq >= change.seq) return;
    this.#changes.set(change.of, change);
    const row = this.log.querySelector(`[data-seq="${change.of}"]`);
    row?.replaceWith(...this.make([row.event]));
  }

  #message(stored) {
    if (stored.user) this.#names.set(stored.user, stored.speaker);
    const change = this.#changes.get(stored.seq);
    const message = { ...stored, text: change?.text ?? stored.text };
    const isMine = isMe(this.me, stored.speaker, stored.user);
    if (stored.deleted || change?.type === "deleted") return note("A message was deleted.");
    const labels = [timeOf(stored.at), ...(change ? [element("small", {}, "edited")] : [])];
    if (isMine) {
      const actions = [
        button("Edit", () => this.on.edit(message), "quiet"),
        button("Delete", () => this.on.delete(message), "quiet"),
      ];
      labels.unshift(...actions.map((action) => Object.assign(action, { tabIndex: -1 })));
    }
    const images = stored.frames ? `[${stored.frames} image${stored.frames > 1 ? "s" : ""}]` : "";
    const body = plain([message.text, images].filter(Boolean).join(" "));
    return line(isMine ? "mine" : "", stored.speaker, body, ...labels);
  }

  #speech({ agent, text, html, at, cut }) {
    const labels = [timeOf(at), ...(cut ? [element("small", {}, "cut short")] : [])];
    return text && line("agent", agent, html ? rendered(html) : plain(text), ...labels);
  }

  #views = {
    message: (message) => this.#message(message),
    response: (turn) => this.#speech(turn) || note(`${turn.agent} gave an empty reply.`),
    delegate: (turn) => this.#speech(turn),
    silence: ({ agent, cause }) => disclosure("silence", `${agent} stayed quiet`, CAUSES[cause] ?? sentence(cause)),
    result: ({ to, outcome, question, text, media }) => {
      // Only data is shown as a picture, since an address would have the browser call another site.
      const extras = media.map((item) =>
        item.startsWith("data:image/") ? element("img", { src: item, alt: `A picture from ${to}` }) : `\n${item}`,
      );
      const heading = to ? `${to} ${OUTCOMES[outcome] ?? outcome}` : "No delegate could take this";
      return disclosure("result", `${heading}: ${question}`, text, ...extras);
    },
    approval: ({ by }) => note(`${this.#names.get(by) ?? by} approved it.`),
    notice: ({ text, schedule }) => text && note(`${schedule ? "Reminder due" : "Notice"}: ${text}`),
    scheduled: ({ text, due }) => text && note("Reminder set for ", timeOf(due), `: ${text}`),
    unscheduled: ({ cause }) => cause === "cancelled" && note("A reminder was cancelled."),
    configured: () => note("The room’s settings were changed."),
    summary: ({ memory }) =>
      disclosure("", "Older messages were summarised for the agent", memory.join("\n") || "No notes were kept."),
    delayed: ({ text }) => note(text),
    error: ({ agent, text }) => {
      const heading = agent ? `${agent} could not answer` : "The server could not save the conversation";
      return disclosure("problem", heading, text);
    },
  };
}
