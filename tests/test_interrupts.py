import signal
import time

import pytest

from invscat.interrupts import retry_discarded_interrupts


class InterruptedFinalizer:
    def __del__(self):
        raise KeyboardInterrupt


def test_interrupt_in_finalizer_is_delivered():
    @retry_discarded_interrupts()
    def run_finalizer():
        InterruptedFinalizer()
        for _ in range(500):
            time.sleep(0.01)

    # A background job starts with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_finalizer()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
