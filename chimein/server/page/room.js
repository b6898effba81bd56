// Joining a room and talking in it. Each tab has its own name.

import { Link, describe } from "./link.js";
import { Transcript } from "./transcript.js";

const MAX_TEXT = 100_000;
const $ = (id) => document.getElementById(id);

async function join() {
  const [me, room, key] = ["name", "room", "key"].map((id) => $(id).value.trim());
  let details;
  try {
    details = await describe(room, key);
  } catch (error) {
    return refuseEntry(error, key);
  }
  sessionStorage.setItem("chimein", JSON.stringify({ me, key }));
  history.replaceState(null, "", `?${new URLSearchParams({ room })}`);
  document.title = `${room} · chimein`;
  $("title").textContent = room;
  $("company").textContent = ` · ${details.agents.join(", ")} on ${details.model}`;
  $("text").placeholder = `Write as ${me}`;
  [$("join").hidden, $("chat").hidden] = [true, false];
  $("text").focus();
  converse(me, room, key);
}

function refuseEntry(error, key) {
  const locked = error.code === 401;
  const wrongKey = key ? "That is not this server’s key." : "This server needs its key.";
  $("join-problem").textContent = locked ? wrongKey : error.code ? error.message : "Cannot reach the server.";
  $("key-field").hidden &&= !locked;
  if (locked) $("key").focus();
}

function converse(me, room, key) {
  const transcript = new Transcript($("log"), $("jobs"), me, (job) => link.cancel(job));
  const link = new Link(room, key, {
    event: (event) => transcript.show(event),
    reset: () => transcript.clear(),
    status(status) {
      $("status").textContent = status;
      $("status").className = status === "Connected" ? "connected" : "";
      transcript.dropDrafts();
    },
    refused(problem, message) {
      $("problem").textContent = problem;
      if (!message) return;
      transcript.withdraw(message.id);
      $("text").value = `${message.text}\n${$("text").value}`.trim();
    },
  });
  $("compose").onsubmit = (submit) => {
    submit.preventDefault();
    const text = $("text").value.trim().toWellFormed();
    const tooLong = text.length > MAX_TEXT;
    $("problem").textContent = tooLong ? `A message holds up to ${MAX_TEXT.toLocaleString()} characters.` : "";
    if (!text || tooLong) return;
    transcript.sending(link.say(me, text));
    $("text").value = "";
    $("text").focus();
    $("scroller").scrollTop = 0;
  };
}

$("join").onsubmit = async (submit) => {
  submit.preventDefault();
  const button = $("join").querySelector("button");
  button.disabled = true;
  await join();
  button.disabled = false;
};
$("text").onkeydown = (press) => {
  if (press.key !== "Enter" || press.shiftKey || press.isComposing) return;
  press.preventDefault();
  $("compose").requestSubmit();
};
$("leave").onclick = () => {
  sessionStorage.removeItem("chimein");
  location.reload();
};

const remembered = JSON.parse(sessionStorage.getItem("chimein"));
$("room").value = new URLSearchParams(location.search).get("room") ?? "lobby";
if (remembered) {
  [$("name").value, $("key").value] = [remembered.me, remembered.key];
  $("join").requestSubmit();
}
