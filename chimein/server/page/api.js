// Calls to the server.

const PATIENCE_MS = 15_000;

export const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
export const pathOf = (room) => `v1/rooms/${encodeURIComponent(room)}`;
export const pageOf = (room) => new URL(`?${new URLSearchParams({ room })}`, location.href).href;

// A refusal is thrown with its status as `code`. An error without one means that the server did not answer.
export async function call(secret, method, path, body) {
  const headers = { "content-type": "application/json" };
  // A header holds bytes, not text.
  if (secret) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret))}`;
  let reply, answer;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    reply = await fetch(path, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" });
    answer = reply.status === 204 ? {} : await reply.json();
  } catch {
    throw new Error("The server cannot be reached.");
  }
  if (reply.ok) return answer;
  throw Object.assign(new Error(answer.error?.message ?? "The server refused that."), { code: reply.status });
}

// The same, for one person in one room. Paths begin after the room's name.
export const callerFor = (room, me) => (method, rest, body) => call(me.secret(), method, pathOf(room) + rest, body);

// People take "Kitchen" and "kitchen" for one room, though the server does not.
export const folded = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
export const roomMeant = (typed, names) =>
  names.includes(typed) ? typed : names.find((name) => folded(name) === folded(typed));
