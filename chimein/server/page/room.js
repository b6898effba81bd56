// Where the page starts. Each room has an address of its own, so the browser's Back and bookmarks just work.

import { openChat } from "./chat.js";
import { openDoor } from "./door.js";
import { identityIn, saveToken } from "./identity.js";

const room = new URLSearchParams(location.search).get("room");
// A token comes after the #, which browsers do not send. It is then taken out of the address, which people copy.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (room && token) {
  saveToken(room, token);
  history.replaceState(null, "", location.pathname + location.search);
}

const me = room && identityIn(room);
if (me) openChat(room, me);
else openDoor(room);

// Browsers skip loading for a page that Back restores, and for a link that differs only after the #.
onpageshow = ({ persisted }) => persisted && location.reload();
onhashchange = () => location.reload();
