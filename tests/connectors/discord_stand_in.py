"""As much of Discord's REST API and gateway as a bot needs, on loopback, for the real discord.py."""

import json
from collections import deque
from itertools import count

from aiohttp import web
from connector_tools import PNG, until

GUILD, GENERAL, OFFTOPIC, THREAD, DIRECT, BOT_ROLE = range(10**17, 10**17 + 6)
TOKEN = "stand-in-token"
HEARTBEAT, IDENTIFY, RESUME, HELLO, HEARTBEAT_ACK = 1, 2, 6, 10, 11
NOW = "2026-01-01T00:00:00+00:00"


def user(number, name, **fields):
    return {"id": str(2 * 10**17 + number), "username": name, "discriminator": "0", "avatar": None, **fields}


ME = user(0, "adabot", bot=True)
SAM = user(1, "sam_99", global_name="Sam")
OTHER_SAM = user(4, "sam_2", global_name="Sam")
LEE = user(2, "lee")
ROBOT = user(3, "robot", bot=True)
MEMBER = {"roles": [], "joined_at": NOW, "flags": 0}
MY_MEMBERSHIP = {**MEMBER, "nick": "Jeeves"}


def _json(body, status=200, **headers):
    """discord.py takes a content type with a charset for plain text."""
    return web.Response(
        body=json.dumps(body).encode(), status=status, content_type="application/json", headers=headers
    )


def _unknown():
    return _json({"message": "Unknown", "code": 10003}, 404)


class StandIn:
    def __init__(self):
        self.posts = []
        """Each attempt to send a message: its channel, its body and the status that it got."""
        self.statuses = deque()
        """The statuses for the next attempts."""
        self.close_code = None
        self.resumes = 0
        self.typing = []
        self.app = web.Application()
        self.app.router.add_get("/gateway", self._gateway)
        self.app.router.add_get("/api/users/@me", self._me)
        self.app.router.add_get("/api/oauth2/applications/@me", self._application)
        self.app.router.add_post("/api/channels/{channel}/messages", self._post)
        self.app.router.add_post("/api/channels/{channel}/typing", self._type)
        self.app.router.add_get("/api/channels/{channel}", self._channel)
        self.app.router.add_get("/api/channels/{channel}/messages/{id}", self._fetch)
        self.app.router.add_get("/files/{name}", self._file)
        self._messages = {}
        self._socket = None
        self._events = []
        self._ids = count(3 * 10**17)

    def message(self, author, content, channel=GENERAL, **fields):
        member = MY_MEMBERSHIP if author is ME else MEMBER
        place = {} if channel == DIRECT else {"guild_id": str(GUILD), "member": member}
        empty = {"mentions": [], "mention_roles": [], "attachments": [], "embeds": [], "type": 0}
        ids = {"id": str(next(self._ids)), "channel_id": str(channel)}
        return {**ids, **place, **empty, "author": author, "content": content, "timestamp": NOW, **fields}

    async def deliver(self, message):
        self._messages[message["channel_id"], message["id"]] = message
        await until(lambda: self._socket is not None)
        await self._dispatch("MESSAGE_CREATE", message)

    async def edit(self, message, **fields):
        await self._dispatch("MESSAGE_UPDATE", message | {"edited_timestamp": NOW} | fields)

    async def delete(self, first, *more):
        place = {name: first[name] for name in ("channel_id", "guild_id") if name in first}
        if more:
            await self._dispatch(
                "MESSAGE_DELETE_BULK", place | {"ids": [each["id"] for each in (first, *more)]}
            )
        else:
            await self._dispatch("MESSAGE_DELETE", place | {"id": first["id"]})

    async def say(self, *arguments, **fields):
        await self.deliver(message := self.message(*arguments, **fields))
        return message

    async def drop(self, *, missing):
        """Close the gateway. The bot gets the `missing` message only by resuming."""
        socket, self._socket = self._socket, None
        self._record("MESSAGE_CREATE", missing)
        await socket.close(code=4000)

    async def sent(self, count):
        await until(lambda: sum(status == 200 for *_, status in self.posts) >= count)
        return [(channel, body["content"]) for channel, body, status in self.posts if status == 200]

    async def _me(self, request):
        known = request.headers["Authorization"] == f"Bot {TOKEN}"
        return _json(ME) if known else _json({"message": "401: Unauthorized", "code": 0}, 401)

    async def _application(self, request):
        flags = {"bot_public": False, "bot_require_code_grant": False}
        return _json(
            {"id": ME["id"], "name": "a", "description": "", "icon": None, "owner": SAM, "verify_key": ""}
            | flags
        )

    async def _post(self, request):
        channel, body = int(request.match_info["channel"]), await request.json()
        status = self.statuses.popleft() if self.statuses else 200
        self.posts.append((channel, body, status))
        if status != 200:
            return _json({"message": "No", "code": 0, "retry_after": 0.01}, status, Via="stand-in")
        return _json(await self.say(ME, body["content"], channel))

    async def _type(self, request):
        self.typing.append(int(request.match_info["channel"]))
        return web.Response(status=204)

    async def _channel(self, request):
        known = int(request.match_info["channel"]) == DIRECT
        return _json({"id": str(DIRECT), "type": 1, "recipients": [SAM]}) if known else _unknown()

    async def _fetch(self, request):
        message = self._messages.get((request.match_info["channel"], request.match_info["id"]))
        return _json(message) if message else _unknown()

    async def _file(self, request):
        return web.Response(body=PNG)

    async def _gateway(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": HELLO, "d": {"heartbeat_interval": 45000}})
        async for frame in socket:
            sent = frame.json()
            if sent["op"] == HEARTBEAT:
                await socket.send_json({"op": HEARTBEAT_ACK})
            elif self.close_code:
                await socket.close(code=self.close_code)
            elif sent["op"] == IDENTIFY:
                ready = {"user": ME, "guilds": [], "session_id": "s", "resume_gateway_url": str(request.url)}
                await socket.send_json(self._record("READY", ready))
                await socket.send_json(self._record("GUILD_CREATE", _guild()))
                self._socket = socket
            elif sent["op"] == RESUME:
                self.resumes += 1
                for event in self._events[sent["d"]["seq"] :]:
                    await socket.send_json(event)
                await socket.send_json(self._record("RESUMED", {}))
                self._socket = socket
        return socket

    def _record(self, type, data):
        self._events.append({"op": 0, "t": type, "s": len(self._events) + 1, "d": data})
        return self._events[-1]

    async def _dispatch(self, type, data):
        await self._socket.send_json(self._record(type, data))


def _guild():
    names = {GENERAL: "general", OFFTOPIC: "offtopic"}
    thread = {"id": THREAD, "parent_id": GENERAL, "owner_id": SAM["id"], "name": "t", "type": 11}
    archive = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": NOW}
    return {
        "id": GUILD,
        "name": "Home",
        "channels": [{"id": id, "name": name, "type": 0, "position": 0} for id, name in names.items()],
        "threads": [{**thread, "message_count": 0, "member_count": 0, "thread_metadata": archive}],
        "roles": [{"id": BOT_ROLE, "name": "adabot", "tags": {"bot_id": ME["id"]}}],
        "members": [{**MY_MEMBERSHIP, "user": ME}],
    }
