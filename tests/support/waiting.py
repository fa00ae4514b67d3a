"""Waiting for something to become true, with a deadline and a useful failure."""

import socket
import time


def eventually(check, timeout=30, what=None):
    """Return the first true value of `check`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"timed out after {timeout} s waiting for {what() if callable(what) else what or check}"
            )
        time.sleep(0.03)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]
