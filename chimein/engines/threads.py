"""Using torch beside the embedded engine without slowing it."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread


def in_throwaway_thread[*Arguments, T](function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `function` on a thread that then ends. This blocks.

    A thread that has computed keeps its OpenMP workers for life. With more workers than cores, they all sleep
    between operations, which slows the model by about a sixth.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()  # An executor would hold up Ctrl-C until a download had ended.
    return outcome.result()
