"""Ctrl-C: its reliable delivery, and its deferral until a method can stop with its image."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Long enough for the finalizer that discarded the interrupt to return.
_RETRY_DELAY_SECONDS = 0.05
# Global, like the signal that sets it.
_PENDING_INTERRUPT = threading.Event()


def is_interrupt_pending() -> bool:
    """Return whether Ctrl-C was pressed in the current `defer_interrupt` block."""
    return _PENDING_INTERRUPT.is_set()


@contextmanager
def defer_interrupt(on_interrupt: Callable[[], None]) -> Iterator[None]:
    """Let the first Ctrl-C call `on_interrupt`, and raise `KeyboardInterrupt` only at the end of the block.

    A second one raises it at once. A process that ignores SIGINT, or handles it itself, is left as it is.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def handle_signal(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _PENDING_INTERRUPT.set()
        # The interrupted code may hold a lock that `on_interrupt` needs, such as that of standard error.
        threading.Thread(target=on_interrupt).start()

    signal.signal(signal.SIGINT, handle_signal)
    try:
        yield
        if is_interrupt_pending():
            raise KeyboardInterrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _PENDING_INTERRUPT.clear()


@contextmanager
def retry_discarded_interrupts() -> Iterator[None]:
    """Raise SIGINT again whenever Python discards a `KeyboardInterrupt`.

    It does so in finalizers and weak reference callbacks, of which Matplotlib and h5py run many.
    """
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(_RETRY_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
