"""The part of `--inspect` that lives in the profiled process."""

import os
import signal

from devheap.cli.run.session import Session
from devheap.errors import Error
from devheap.server.address import Address
from devheap.server.listening import Server


def start_inspector(session: Session) -> None:
    settings = session.settings
    try:
        server = Server(Address.parse(settings.inspect), settings.redact)
    except Error as error:
        session.say(error)
        return
    try:
        for line in server.announcement():
            session.say(line)
        if settings.inspect_wait:
            session.say("waiting for DevTools to connect")
            server.wait_for_client()
    except KeyboardInterrupt:
        # Python is still starting, and would call this a fatal error.
        os._exit(128 + signal.SIGINT)
