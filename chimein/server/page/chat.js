// One room: this joins its link, transcript, tray, outbox and composer together.

import { call as callServer, callerFor, pageOf, roomMeant } from "./api.js";
import { Composer } from "./composer.js";
import { $, element } from "./dom.js";
import { saveKey, saveName } from "./identity.js";
import { Link } from "./link.js";
import { browser } from "./memory.js";
import { prepareMenu } from "./menu.js";
import { Outbox } from "./outbox.js";
import { Transcript } from "./transcript.js";
import { Tray } from "./tray.js";

const MOST_VISITED = 20;
const complain = (...parts) => $("problem").replaceChildren(...parts);
const pathOfMessage = (id) => `/messages/${encodeURIComponent(id)}`;

export function openChat(room, me) {
  const call = callerFor(room, me);
  // Makes a call, shows any refusal, and returns whether it worked.
  async function act(...request) {
    const refusal = await call(...request).then(() => "", (error) => error.message);
    complain(refusal);
    return !refusal;
  }

  showRoom(room, me);
  prepareMenu(room, me, call);
  const tray = new Tray(me, act);
  const transcript = new Transcript(me, call, {
    edit: (message) => composer.edit(message),
    delete: ({ id }) => confirm("Delete this message for everyone?") && act("DELETE", pathOfMessage(id)),
  });
  const composer = new Composer(room, me.name, {
    say(text) {
      if (!outbox.add(text)) complain("This browser cannot keep messages, so stay here until yours is sent.");
      transcript.history.showLatest();
      link.check();
    },
    edit: (id, text) => act("PATCH", pathOfMessage(id), { text }),
  });
  const outbox = new Outbox(room, me.name, call, {
    waiting: (message, why) => transcript.waiting(message, why),
    stored: (id, seq) => transcript.stored(id, seq),
    refused({ id, text }, why) {
      transcript.withdraw(id);
      composer.giveBack(text);
      complain(why);
    },
  });
  const link = new Link(room, me, call, {
    async start({ seq, agents, model }) {
      $("company").textContent = ` · ${agents.join(", ")} on ${model}`;
      await transcript.start(seq);
      if (!seq) suggestOtherRoom(room, me);
    },
    event(event) {
      if (event.type === "message") outbox.forget(event.id);
      if (event.type === "progress") tray.progress(event);
      if (event.type === "status") {
        transcript.history.steadily(() => tray.show(event));
        transcript.showWorking(event.working);
      }
      transcript.show(event);
    },
    up: () => showStatus("Connected"),
    down(error) {
      transcript.dropDrafts();
      transcript.showWorking([]);
      showRefusal(error, me);
    },
  });
}

function showRoom(room, me) {
  if (!me.isGuest) saveName(me.name);
  const others = (browser.get(["visited"]) ?? []).filter((name) => name !== room);
  browser.set(["visited"], [room, ...others].slice(0, MOST_VISITED));
  document.title = `${room} · chimein`;
  $("title").textContent = room;
  $("chat").hidden = false;
  $("unlock").onsubmit = (submit) => {
    submit.preventDefault();
    saveKey($("new-key").value.trim());
    location.reload();
  };
}

// While the link is down, what it last complained of is shown. That goes when it is up again.
function showStatus(status, cause = "", needsKey = false) {
  if ($("status").textContent !== status) $("status").textContent = status;
  $("status").className = status === "Connected" ? "connected" : "";
  $("cause").textContent = cause;
  $("unlock").hidden = !needsKey;
}

function showRefusal(error, me) {
  if (error?.code === 401 && me.isGuest) showStatus("Locked", "Your link no longer works. Ask for a new one.");
  else if (error?.code === 401) showStatus("Locked", "This server needs its key, which may have changed.", true);
  else showStatus("Reconnecting…", error?.code ? error.message : "");
}

async function suggestOtherRoom(room, me) {
  const { rooms } = await callServer(me.secret(), "GET", "v1/rooms").catch(() => ({ rooms: [] }));
  const meant = roomMeant(room, rooms.map(({ name }) => name));
  if (meant && meant !== room) complain("This is a new room. Did you mean ", element("a", { href: pageOf(meant) }, meant), "?");
}
