// The box that people write in. The browser keeps what is in it, for each room and name.

import { $ } from "./dom.js";
import { browser } from "./memory.js";

const MAX_TEXT = 100_000;

export class Composer {
  // The id of the message being edited, if any. The draft waits underneath.
  #editing = null;

  // `on` has the callbacks say and edit, which returns whether the edit was stored.
  constructor(room, name, on) {
    Object.assign(this, { on, box: $("text"), draftKey: ["draft", room, name], editKey: ["edit", room, name] });
    this.box.placeholder = `Write as ${name}`;
    this.box.oninput = () => this.#keep();
    this.box.onkeydown = (press) => this.#press(press);
    $("stop-editing").onclick = () => this.edit(null);
    $("compose").onsubmit = (submit) => {
      submit.preventDefault();
      this.#submit();
    };
    this.edit(browser.get(this.editKey));
  }

  // Given null, it goes back to the draft.
  edit(message) {
    this.#editing = message?.id;
    browser.set(this.editKey, message && { id: message.id, text: message.text });
    this.box.value = message?.text ?? browser.get(this.draftKey) ?? "";
    $("editing").hidden = !message;
    $("send").textContent = message ? "Save" : "Send";
    this.box.focus();
  }

  giveBack(text) {
    browser.set(this.draftKey, [text, browser.get(this.draftKey)].filter(Boolean).join("\n"));
    if (!this.#editing) this.edit(null);
  }

  #keep() {
    if (this.#editing) browser.set(this.editKey, { id: this.#editing, text: this.box.value });
    else browser.set(this.draftKey, this.box.value);
  }

  #press(press) {
    if (press.key === "Escape" && this.#editing) this.edit(null);
    // A phone's keyboard has no Shift+Enter, so there Enter starts a line and the button sends.
    const isPhone = matchMedia("(pointer: coarse)").matches;
    if (press.key !== "Enter" || press.shiftKey || press.isComposing || isPhone) return;
    press.preventDefault();
    this.#submit();
  }

  async #submit() {
    // Blank lines at the start go, and the first line's indentation stays.
    const text = this.box.value.replace(/^\s*\n/, "").trimEnd().toWellFormed();
    const isTooLong = text.length > MAX_TEXT;
    $("problem").textContent = isTooLong ? `A message holds up to ${MAX_TEXT.toLocaleString()} characters.` : "";
    if (!text || isTooLong) return;
    if (this.#editing) {
      if (!(await this.on.edit(this.#editing, text))) return;
    } else {
      this.on.say(text);
      browser.set(this.draftKey, "");
    }
    this.edit(null);
  }
}
