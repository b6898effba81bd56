// What is still open in the room: running jobs, actions that wait for approval, and reminders.

import { $, button, element, timeOf } from "./dom.js";
import { isMe } from "./identity.js";

export class Tray {
  #jobs = new Map();

  // `act` makes a call, and shows any refusal.
  constructor(me, act) {
    Object.assign(this, { me, act, id: me.user ?? me.name });
  }

  show({ jobs, schedules, more_schedules }) {
    // A row that has not changed is left alone, since someone may be about to press its button.
    const open = new Map(jobs.map((job) => [JSON.stringify(job), job]));
    for (const [key, row] of this.#jobs) {
      if (open.delete(key)) continue;
      row.remove();
      this.#jobs.delete(key);
    }
    for (const [key, job] of open) {
      const row = job.request ? this.#request(job) : this.#running(job);
      row.dataset.job = job.job;
      this.#jobs.set(key, row);
      $("jobs").append(row);
    }
    const count = schedules.length + more_schedules;
    $("reminders").hidden = !count;
    $("reminders").firstChild.textContent = `${count} reminder${count > 1 ? "s" : ""}`;
    const more = more_schedules ? [element("li", {}, `And ${more_schedules} more.`)] : [];
    $("reminders").lastChild.replaceChildren(...schedules.map((each) => this.#reminder(each)), ...more);
  }

  progress({ job, text }) {
    $("jobs").querySelector(`.running[data-job="${CSS.escape(job)}"] small`)?.replaceChildren(text);
  }

  // The server decides who may cancel. This only hides a button that it would refuse.
  #cancel({ asker, user }, path) {
    const mayCancel = !this.me.isGuest || isMe(this.me, asker, user);
    return mayCancel ? [button("Cancel", () => this.act("DELETE", path))] : [];
  }

  #running(job) {
    const label = element("span", {}, element("b", {}, job.to ?? "No delegate"), ` ${job.question}`);
    return element("li", { className: "running" }, label, element("small", {}), ...this.#cancel(job, `/jobs/${job.job}`));
  }

  #request({ job, to, asker, request }) {
    const answer = (approve) => () => this.act("POST", `/jobs/${job}/approval`, { by: this.id, approve });
    const actions = request.approvers.includes(this.id)
      ? [button("Approve", answer(true), "primary"), button("Refuse", answer(false))]
      : [element("small", {}, `Waiting for ${asker || "an approver"}`)];
    const label = element("span", {}, element("b", {}, `${to} needs approval`), element("q", { dir: "auto" }, request.action));
    return element("li", { className: "request" }, label, ...actions);
  }

  #reminder(schedule) {
    const label = element("span", {}, timeOf(schedule.due), schedule.every ? " (repeats)" : "", `: ${schedule.text}`);
    return element("li", {}, label, ...this.#cancel(schedule, `/schedules/${encodeURIComponent(schedule.id)}`));
  }
}
