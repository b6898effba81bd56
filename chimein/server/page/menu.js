// The room's menu: its link, a guest's link, and whether reasoning is shown.

import { pageOf } from "./api.js";
import { $ } from "./dom.js";

export function prepareMenu(room, me, call) {
  const offer = (link, note) => ([$("link").value, $("link-note").textContent] = [link, note]);
  $("reasoning-field").hidden = me.isGuest;
  $("open-menu").onclick = () => {
    $("invite").hidden = me.isGuest || !me.secret();
    offer(pageOf(room), me.secret() ? "Whoever opens it is asked for the server’s key." : "");
    $("menu").showModal();
  };
  $("link").onfocus = () => $("link").select();
  $("copy").onclick = async () => {
    try {
      await navigator.clipboard.writeText($("link").value);
      $("link-note").textContent = "Copied.";
    } catch {
      // Browsers give the clipboard only to pages on HTTPS or localhost.
      $("link").focus();
      $("link-note").textContent = "The link is selected. Copy it from there.";
    }
  };
  $("invite").onsubmit = async (submit) => {
    submit.preventDefault();
    const speaker = $("guest").value.trim();
    try {
      const { token, expires } = await call("POST", "/tokens", { speaker });
      const until = new Date(expires * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      offer(`${pageOf(room)}#token=${token}`, `Whoever has this link is ${speaker}, in this room only, until ${until}.`);
    } catch (error) {
      $("link-note").textContent = error.message;
    }
  };
}
