"""As much of Telegram's Bot API as a bot needs, on loopback, for the real aiogram."""

import json
import time
from itertools import count

import anyio
from aiogram.types import BotFullInfo
from aiohttp import web
from connector_tools import PNG, RecordedApi

TOKEN = "42:stand-in-token"
GROUP, OTHER_GROUP = -1001, -1002
ME = {"id": 42, "is_bot": True, "first_name": "Jeeves", "username": "jeeves_bot"}
ABILITIES = {name: True for name, field in BotFullInfo.model_fields.items() if field.annotation is bool}
SAM = {"id": 1, "is_bot": False, "first_name": "Sam", "last_name": "One"}
OTHER_SAM = {"id": 2, "is_bot": False, "first_name": "Sam"}
LEE = {"id": 3, "is_bot": False, "first_name": "lee"}


class StandIn(RecordedApi):
    def __init__(self):
        super().__init__()
        self.updates = []
        """Those that the bot has not confirmed."""
        self.app = web.Application()
        self.app.router.add_post("/bot{token}/{method}", self._call)
        self.app.router.add_get(f"/file/bot{TOKEN}/photos/large", self._photo)
        self._numbers = count(1)
        self._news = anyio.Event()

    def message(self, author, text, chat=GROUP, **fields):
        place = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        message = {"message_id": next(self._numbers), "date": int(time.time()), "chat": place, "from": author}
        return message | ({"text": text} if text else {}) | fields

    def say(self, *arguments, **fields):
        self.deliver(message=(message := self.message(*arguments, **fields)))
        return message

    def edit(self, old, **fields):
        self.deliver(edited_message=old | {"edit_date": int(time.time())} | fields)

    def deliver(self, **update):
        self.updates.append({"update_id": next(self._numbers), **update})
        self._news.set()

    async def sent(self, count):
        posts = await self.called("sendMessage", count)
        return [(post["chat_id"], post.get("message_thread_id"), post["text"]) for post in posts]

    async def _call(self, request):
        method, form = request.match_info["method"], await request.post()
        if request.match_info["token"] != TOKEN:
            return refusal(401, "Unauthorized")
        if self.failures.get(method):
            return self.failures[method].popleft()
        texts = ("text", "action", "file_id")
        arguments = {name: value if name in texts else json.loads(value) for name, value in form.items()}
        if len(arguments.get("text", "").encode("utf-16-le")) > 2 * 4096:
            return refusal(400, "Bad Request: message is too long")
        result = await self._result(method, arguments)
        self.calls.append((method, arguments))
        return web.json_response({"ok": True, "result": result})

    async def _result(self, method, arguments):
        match method:
            case "getMe":
                return ME | ABILITIES
            case "getUpdates":
                self.updates = [
                    each for each in self.updates if each["update_id"] >= arguments.get("offset", 0)
                ]
                if not self.updates:
                    self._news = anyio.Event()
                    await self._news.wait()
                return self.updates
            case "getFile":
                id = arguments["file_id"]
                return {"file_id": id, "file_unique_id": id, "file_path": f"photos/{id}"}
            case "sendMessage":
                return self.message(ME, arguments["text"], arguments["chat_id"])
        return True

    async def _photo(self, request):
        return web.Response(body=PNG)


def refusal(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}
    return web.json_response(body, status=status)
