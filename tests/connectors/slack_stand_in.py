"""As much of Slack's Web API and Socket Mode as a bot needs, on loopback, for the real slack-sdk."""

from itertools import count

from aiohttp import web
from connector_tools import PNG, RecordedApi, until

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in", "xapp-stand-in"
GENERAL, RANDOM, DIRECT = "C01", "C02", "D01"
ME, SAM, OTHER_SAM, LEE = "U00", "U01", "U02", "U03"
NAMES = {ME: "Jeeves", SAM: "Sam", OTHER_SAM: "Sam", LEE: "lee"}


class StandIn(RecordedApi):
    def __init__(self):
        super().__init__()
        self.acknowledged = []
        self.downloads = []
        self.socket = None
        self.app = web.Application()
        self.app.router.add_route("*", "/api/{method}", self._call)
        self.app.router.add_get("/link/{ticket}", self._link)
        self.app.router.add_get("/files/{name}", self._file)
        self._messages = {}
        self._numbers = count(1)
        self._tickets = set()

    def message(self, user, text, channel=GENERAL, under=None, **fields):
        message = {"type": "message", "ts": f"1700000000.{next(self._numbers):06}", "text": text}
        message |= {"channel": channel, **({"user": user} if user else {}), **fields}
        if under:
            under["thread_ts"] = under["ts"]
            message |= {"thread_ts": under["ts"], "parent_user_id": under.get("user")}
        self._messages[message["ts"]] = message
        return message

    async def say(self, *arguments, **fields):
        await self.deliver(message := self.message(*arguments, **fields))
        return message

    async def change(self, old, **fields):
        new = {name: value for name, value in (old | fields).items() if name != "channel"}
        await self._report(old, subtype="message_changed", message=new)

    async def delete(self, old):
        await self._report(old, subtype="message_deleted", deleted_ts=old["ts"])

    async def _report(self, old, **fields):
        await self.say(None, "", old["channel"], hidden=True, previous_message=old, **fields)

    async def deliver(self, event):
        await until(lambda: self.socket is not None)
        envelope = {"type": "events_api", "envelope_id": str(next(self._numbers))}
        await self.socket.send_json(envelope | {"payload": {"type": "event_callback", "event": event}})
        return envelope["envelope_id"]

    async def sent(self, count):
        posts = await self.called("chat.postMessage", count)
        return [(post["channel"], post.get("thread_ts"), post["text"]) for post in posts]

    def ours(self):
        return [message for message in self._messages.values() if message.get("user") == ME]

    async def _call(self, request):
        method = request.match_info["method"]
        body = await (request.json() if request.content_type == "application/json" else request.post())
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers["Authorization"] != f"Bearer {token}":
            return refusal("invalid_auth")
        if self.failures.get(method):
            return self.failures[method].popleft()
        arguments = {**request.query, **body}
        answer = await self._answer(method, arguments, request.url.origin())
        self.calls.append((method, arguments))
        return web.json_response({"ok": True, **answer})

    async def _answer(self, method, arguments, origin):
        match method:
            case "auth.test":
                return {"user_id": ME, "bot_id": "B00"}
            case "apps.connections.open":
                self._tickets.add(ticket := str(next(self._numbers)))
                return {"url": str(origin.with_scheme("ws") / "link" / ticket)}
            case "users.info":
                user = arguments["user"]
                return {"user": {"id": user, "profile": {"display_name": "", "real_name": NAMES[user]}}}
            case "conversations.replies":
                return {"messages": [self._messages[arguments["ts"]]]}
            case "chat.postMessage":
                under = self._messages.get(arguments.get("thread_ts"))
                post = await self.say(ME, arguments["text"], arguments["channel"], under, bot_id="B00")
                return {"ts": post["ts"]}
        return {}

    async def _link(self, request):
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.match_info["ticket"])
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "hello"})
        self.socket = socket
        async for frame in socket:
            self.acknowledged.append(frame.json()["envelope_id"])
        return socket

    async def _file(self, request):
        self.downloads.append(name := request.match_info["name"])
        allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}" and name != "secret.png"
        return web.Response(body=PNG if allowed else b"<html>Sign in</html>")


def refusal(error, status=200, **headers):
    return web.json_response({"ok": False, "error": error}, status=status, headers=headers)
