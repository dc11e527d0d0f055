"""Refuses connections, in the tests and in every Python process that they start.

Each attempt is also written to a file, since the code that made it may swallow the error.
"""

import os
import sys

LOG_VARIABLE = "KCM_TEST_CONNECTIONS"
EVENTS = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
LOOPBACK = ("127.0.0.1", "::1", "localhost")
# These talk to their own processes on this machine.
MAY_USE_LOOPBACK = ("py4j", "pyspark", "playwright", "asyncio")


def caller():
    """The package that opened the socket."""
    frame = sys._getframe(2)
    while frame.f_globals["__name__"] == "socket":
        frame = frame.f_back
    return frame.f_globals.get("__package__") or frame.f_globals["__name__"]


def refuse(event, arguments):
    if event not in EVENTS:
        return
    address = arguments[1] if event in EVENTS[:2] else arguments
    is_local = isinstance(address, str) or address[0] in LOOPBACK
    if is_local and caller().split(".")[0] in MAY_USE_LOOPBACK:
        return
    with open(os.environ[LOG_VARIABLE], "a", encoding="utf-8") as log:
        print(event, address, file=log)
    raise ConnectionRefusedError(f"the tests allow no connection: {address}")


sys.addaudithook(refuse)
