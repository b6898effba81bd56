"""A connection to NATS, and streams whose calls outlast the election of a new leader."""

import json
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import parse_qsl, unquote, urlsplit

import anyio
from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js.api import Header, StreamConfig
from nats.js.errors import APIError, NotFoundError

from chimein.errors import StoreError
from chimein.log import log

CONNECT_SECONDS = 5.0
ATTEMPT_SECONDS = 1.0
PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 20.0
"""Long enough for two elections."""

_NO_SUCH_MESSAGE = (10037, 10043)
_WRONG_LAST_SEQUENCE = (10071, 10164)
_NO_SPACE = (10002, 10023, 10047, 10077)
_NO_LEADER = (None, 10008, 10009, 10118)
_URL_SHAPE = (
    "A NATS store looks like nats://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][?replicas=1 to 5]. "
    "Percent-encode the user and the password."
)


class NoAnswerError(StoreError):
    """NATS did not answer in time, so a write may or may not have been stored."""


class Record(NamedTuple):
    position: int
    """Its sequence number in the stream, which is not a room's `seq`."""
    data: bytes


def token(name: str) -> str:
    """Any text as one token of a subject, where dots, spaces, `*` and `>` have meanings."""
    return urlsafe_b64encode(name.encode()).decode()


def name_in(token: str) -> str:
    return urlsafe_b64decode(token).decode()


class Connection:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            credentials, _, hosts = parts.netloc.rpartition("@")
            addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
            query = dict(parse_qsl(parts.query, strict_parsing=True))
            self._replicas = int(query.pop("replicas", 0))
            is_sound = (
                all(each.hostname and each.port != 0 for each in addresses) and 0 <= self._replicas <= 5
            )
        except ValueError:
            raise StoreError(_URL_SHAPE) from None  # The cause may quote a password.
        if not is_sound or query or parts.path.strip("/") or parts.fragment:
            raise StoreError(_URL_SHAPE)
        self.label = f"{parts.scheme}://{hosts}"
        self.client = Client()
        self.is_in_use = False
        self._failure = "no answer"
        user, colon, password = map(unquote, credentials.partition(":"))
        self._options: dict[str, Any] = {
            "servers": [
                f"{parts.scheme}://{each.netloc}{'' if each.port else ':4222'}" for each in addresses
            ],
            **({"user": user, "password": password} if colon else {"token": user or None}),
        }

    @property
    def called(self) -> str:
        """Whoever opens the store is told its address. Later errors reach the people in rooms."""
        return "The store" if self.is_in_use else f"The store {self.label}"

    @property
    def piece_size(self) -> int:
        """The most to put in one NATS message. Reading a stored one back adds a third, for base64."""
        return self.client.max_payload // 2

    @property
    def replicas(self) -> int:
        return self._replicas or (3 if self.client._server_info.get("cluster") else 1)

    async def open(self) -> None:
        with anyio.move_on_after(CONNECT_SECONDS), suppress(NatsError, OSError):
            await self.client.connect(
                **self._options,
                name="chimein",
                error_cb=self._note_failure,
                max_reconnect_attempts=-1,
                reconnect_time_wait=1,
                ping_interval=1,  # By default, a server that has lost power is noticed after minutes.
                max_outstanding_pings=3,
            )
            return
        await self.aclose()
        raise StoreError(f"Cannot connect to {self.label} ({self._failure}). Is nats-server running there?")

    async def aclose(self) -> None:
        with anyio.move_on_after(CONNECT_SECONDS, shield=True), suppress(NatsError, OSError):
            await self.client.close()

    async def _note_failure(self, error: Exception) -> None:
        if isinstance(error, ConnectionResetError | BrokenPipeError):
            return  # A server that refuses a password hangs up next, which would hide the cause.
        if (failure := str(error) or type(error).__name__) != self._failure:
            log.info("nats_failed", store=self.label, because=failure)
        self._failure = failure


class Stream:
    """The subjects under one prefix. Only its leader answers reads, so none comes from a lagging replica."""

    def __init__(self, connection: Connection, topic: str) -> None:
        self.name = f"chimein-{topic}"
        self._prefix = f"chimein.{topic}."
        self._connection = connection
        self._js = connection.client.jetstream(timeout=PATIENCE_SECONDS)
        self._leader_in_doubt = False
        self._search: anyio.Event | None = None

    async def describe(self) -> str | None:
        """The stream's description, or None if there is no such stream."""
        try:
            return (await self._call(lambda: self._js.stream_info(self.name))).config.description or ""
        except StoreError as error:
            if isinstance(error.__cause__, NotFoundError):
                return None
            raise

    async def create(self, description: str, **limits: Any) -> None:
        config = StreamConfig(self.name, description, [f"{self._prefix}>"], **limits)
        if await self.describe() is None:
            await self._call(lambda: self._js.add_stream(config, num_replicas=self._connection.replicas))

    async def redescribe(self, description: str) -> None:
        """Its other settings go back as they came, since the client's call drops those it does not know."""
        config = (await self._call(lambda: self._api("INFO")))["config"]
        await self._call(lambda: self._api("UPDATE", **config | {"description": description}))

    async def put(self, subject: str, data: bytes, *, after: int | None = None) -> int | None:
        """Store a record, and return its position.

        With `after`, the subject's last record must be there (0 for none), or else this returns None. It
        also does if an attempt of its own got there first, unacknowledged.
        """
        headers = None if after is None else {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(after)}

        async def attempt() -> int | None:
            try:
                return (await self._js.publish(self._prefix + subject, data, headers=headers)).seq
            except APIError as error:
                if error.err_code in _WRONG_LAST_SEQUENCE:
                    return None
                raise

        return await self._call(attempt)

    async def end(self) -> int:
        """The position of the last record that was ever stored."""
        return int((await self._call(lambda: self._api("INFO")))["state"]["last_seq"])

    async def at(self, position: int) -> Record | None:
        return await self._get(seq=position)

    async def last(self, subject: str) -> Record | None:
        return await self._get(last_by_subj=self._prefix + subject)

    async def next(self, subject: str, *, after: int) -> Record | None:
        return await self._get(seq=after + 1, next_by_subj=self._prefix + subject)

    async def subjects(self, pattern: str) -> list[str]:
        """The last token of each subject that matches. The client's own call cannot ask for a second page."""
        found: list[str] = []
        while True:
            ask = partial(self._api, "INFO", subjects_filter=self._prefix + pattern, offset=len(found))
            page = await self._call(ask)
            found += [subject.rpartition(".")[2] for subject in page["state"].get("subjects") or ()]
            if len(found) >= page.get("total", 0) or not page["state"].get("subjects"):
                return found

    async def erase(self, position: int) -> None:
        """Delete a record. NATS overwrites it in the stream's files, which a purge would not."""
        try:
            await self._call(lambda: self._js.delete_msg(self.name, position))
        except StoreError:
            if await self.at(position):  # Otherwise it has gone, perhaps by an unacknowledged attempt.
                raise

    async def _api(self, call: str, **fields: Any) -> dict[str, Any]:
        subject, body = f"$JS.API.STREAM.{call}.{self.name}", json.dumps(fields).encode()
        answer = await self._connection.client.request(subject, body, PATIENCE_SECONDS)
        reply: dict[str, Any] = json.loads(answer.data)
        if "error" in reply:
            raise APIError.from_error(reply["error"])
        return reply

    async def _get(self, **which: Any) -> Record | None:
        """The client's own call parses each record's headers as email, which would slow a takeover."""

        async def attempt() -> Record | None:
            try:
                found = (await self._api("MSG.GET", **which))["message"]
            except APIError as error:
                if error.err_code in _NO_SUCH_MESSAGE:
                    return None
                raise
            return Record(found["seq"], b64decode(found.get("data", "")))

        return await self._call(attempt)

    async def _call[T](self, attempt: Callable[[], Awaitable[T]]) -> T:
        seconds = ATTEMPT_SECONDS
        with anyio.move_on_after(PATIENCE_SECONDS):
            while True:
                while self._leader_in_doubt:
                    await self._await_leader()
                try:
                    with anyio.fail_after(seconds):
                        return await attempt()
                except NatsError as error:
                    if _is_leaders_answer(error):
                        raise self._refusal(error) from error
                    await anyio.sleep(PAUSE_SECONDS)
                except TimeoutError:
                    seconds *= 2  # If it had a leader all along, the store is slow.
                self._leader_in_doubt = True
        raise NoAnswerError(
            f"{self._connection.called} gave no answer in {PATIENCE_SECONDS:g} seconds. "
            "Check that most of its servers are up, with JetStream on."
        )

    def _refusal(self, error: APIError) -> StoreError:
        called = self._connection.called
        if not self._connection.is_in_use:
            return StoreError(f"{called} cannot be used: {error.description}.")
        if not isinstance(error, NotFoundError):
            log.error("store_failed", store=self._connection.label, because=error.description)
        if error.err_code in _NO_SPACE:
            return StoreError(f"{called} cannot be written, because it is full or its disk is failing.")
        return StoreError(f"{called} refused a call, with NATS error {error.err_code}.")

    async def _await_leader(self) -> None:
        """A request sent in an election is never answered, so one caller keeps asking on behalf of all.

        It does not wait for one answer before it asks again, so a distant leader is heard too.
        """

        async def ask() -> None:
            try:
                await self._api("MSG.GET", last_by_subj=f"{self._prefix}-")
            except NatsError as error:
                if not _is_leaders_answer(error):
                    return
            self._leader_in_doubt = False
            asking.cancel_scope.cancel()

        if self._search:
            await self._search.wait()
            return
        self._search = anyio.Event()
        try:
            async with anyio.create_task_group() as asking:
                while True:
                    asking.start_soon(ask)
                    await anyio.sleep(PAUSE_SECONDS)
        finally:
            self._search.set()
            self._search = None


def _is_leaders_answer(error: NatsError) -> TypeGuard[APIError]:
    return isinstance(error, APIError) and error.err_code not in _NO_LEADER
