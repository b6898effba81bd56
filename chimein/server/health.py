"""Whether the server can take turns, and if not, why."""

import time

import anyio

from chimein.agents.redaction import redact
from chimein.errors import EngineError, StoreError
from chimein.log import log
from chimein.server import handles
from chimein.server.lobby import Lobby

CHECK_SECONDS = 3.0
# A balancer sends an unhealthy server no turns, so a failed turn cannot count against it for ever.
FAILURE_SECONDS = 60.0


async def diagnose(lobby: Lobby) -> tuple[str, str | None]:
    """A status, and a cause that anyone may read."""
    engine, metrics = lobby.runtime.engine, lobby.metrics
    if lobby.draining:
        return "draining", None
    if not lobby.reaches_store:
        return "store_down", None
    if handles.are_short():
        return handles.STATUS, handles.CAUSE
    try:
        with anyio.fail_after(CHECK_SECONDS):
            await lobby.runtime.journal.check()
    except StoreError as error:
        return "store_failing", str(error)
    except TimeoutError:
        return "store_down", None
    try:
        with anyio.fail_after(CHECK_SECONDS):
            await engine.check()
    except EngineError as error:
        log.warning("engine_down", because=redact(str(error)))
        return "engine_down", "The model cannot be reached, or refuses this server."
    except TimeoutError:
        return "engine_down", f"The model gave no answer in {CHECK_SECONDS:g} seconds."
    if not (cause := engine.usage.last_error):
        metrics.failed_at = None
        return "ok", None
    metrics.failed_at = metrics.failed_at or time.monotonic()  # A turn that will be retried stores no error.
    if time.monotonic() - metrics.failed_at < FAILURE_SECONDS:
        return "engine_failing", redact(cause)
    return "ok", None
