import signal

import pytest


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, which their children would inherit."""
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, outer)
