// Giving a name and a key, and choosing a room.

import { call, folded, pageOf, roomMeant } from "./api.js";
import { $, element } from "./dom.js";
import { forget, invitedRooms, saveKey, saveName, savedKey, savedName } from "./identity.js";
import { browser } from "./memory.js";
import { unsentMessages } from "./outbox.js";

const MOST_LISTED = 30;
let names = [];

// `wanted` is the room that the address names, if it names one.
export async function openDoor(wanted) {
  [$("name").value, $("key").value, $("room").value] = [savedName(), savedKey(), wanted ?? ""];
  $("name").oninput = () => saveName($("name").value.trim());
  $("key").onchange = findRooms;
  $("room").oninput = showRooms;
  $("forget").hidden = !(savedName() || savedKey() || invitedRooms().length);
  $("forget").onclick = () => {
    forget();
    location.reload();
  };
  $("door").onsubmit = async (submit) => {
    submit.preventDefault();
    if (!(await findRooms())) return $("key").focus();
    const typed = $("room").value.trim();
    saveName($("name").value.trim());
    location[wanted ? "replace" : "assign"](pageOf(roomMeant(typed, names) ?? typed));
  };
  $("door").hidden = false;
  $(savedName() ? "room" : "name").focus();
  await findRooms();
}

async function findRooms() {
  const key = $("key").value.trim();
  let failure;
  try {
    names = (await call(key, "GET", "v1/rooms")).rooms.map((room) => room.name);
    saveKey(key);
  } catch (error) {
    [names, failure] = [[], error];
  }
  const isLocked = failure?.code === 401;
  const wrongKey = key ? "That is not this server’s key." : "This server needs its key.";
  $("door-problem").textContent = isLocked ? wrongKey : (failure?.message ?? "");
  $("key-field").hidden &&= !isLocked;
  showRooms();
  return !failure;
}

function showRooms() {
  const typed = $("room").value.trim();
  const unsent = unsentMessages();
  // A room that is not stored yet is listed too, if something is waiting to go there.
  const known = new Set([...names, ...invitedRooms(), ...unsent.map((message) => message.room)]);
  const visited = browser.get(["visited"]) ?? [];
  const all = new Set([...visited.filter((name) => known.has(name)), ...known]);
  const found = [...all].filter((name) => folded(name).includes(folded(typed)));
  const rows = found.slice(0, MOST_LISTED).map((name) => {
    const waiting = unsent.filter((message) => message.room === name).length;
    const note = element("small", {}, waiting ? `${waiting} not sent yet` : "");
    return element("li", {}, element("a", { href: pageOf(name) }, element("bdi", {}, name), note));
  });
  $("rooms").replaceChildren(...rows);
  const more = found.length - rows.length;
  $("more-rooms").textContent = more ? `And ${more.toLocaleString()} more. Type to find one.` : "";
  const meant = roomMeant(typed, names);
  const isNew = typed && !meant && !$("door-problem").textContent;
  $("enter").textContent = isNew ? `Start a new room, “${typed}”` : meant ? `Join “${meant}”` : "Join";
}
