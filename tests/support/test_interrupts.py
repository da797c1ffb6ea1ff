import signal

import pytest

from rowmill.support.interrupts import Stop, handling_signals, interruptible


def test_a_signal_that_a_library_turns_into_its_own_error_still_stops_the_run():
    with handling_signals(), pytest.raises(Stop, match="SIGTERM"), interruptible():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException:
            raise ImportError("cannot load a class") from None


def test_an_error_without_a_signal_stays_itself():
    with handling_signals(), pytest.raises(ImportError), interruptible():
        raise ImportError("cannot load a class")
