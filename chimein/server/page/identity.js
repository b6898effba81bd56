// Who this tab is: a name with the server's key, or the guest that a token names.

import { browser, tab } from "./memory.js";

// A tab keeps its own name, so that several tabs can be several people. A new tab starts with the last one used.
export const savedName = () => tab.get(["name"]) ?? browser.get(["name"]) ?? "";
export const saveName = (name) => [tab, browser].forEach((memory) => memory.set(["name"], name));
export const savedKey = () => browser.get(["key"]) ?? "";
export const saveKey = (key) => browser.set(["key"], key);
export const invitedRooms = () => browser.keys("token").map(([, room]) => room);

export function saveToken(room, token) {
  for (const memory of [tab, browser]) memory.set(["token", room], token);
}

export function forget() {
  saveName("");
  saveKey("");
  invitedRooms().forEach((room) => saveToken(room, ""));
}

// Null until the door has been given a name.
export function identityIn(room) {
  // Someone who holds the key and tries a guest's link is that guest in that one tab.
  const token = tab.get(["token", room]) ?? (savedKey() ? null : browser.get(["token", room]));
  const claims = token && claimsOf(token);
  if (claims?.speaker) return { name: claims.speaker, user: claims.user, isGuest: true, secret: () => token };
  return savedName() ? { name: savedName(), isGuest: false, secret: savedKey } : null;
}

// People with a user id are known by that alone, since anyone can take a name.
export const isMe = (me, name, user) => (user || me.user ? user === me.user : name === me.name);

// Only for showing. The server checks the signature.
function claimsOf(token) {
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))));
  } catch {
    return null;
  }
}
