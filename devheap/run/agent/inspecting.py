"""The part of `--inspect` that lives in the profiled process."""

import _signal  # type: ignore[import-not-found]
import os

from devheap.errors import Error
from devheap.inspector.private_imports import private_imports
from devheap.run.agent.session import Session


def start_inspector(session: Session) -> None:
    settings = session.settings
    try:
        with private_imports():
            from devheap.inspector.address import Address
            from devheap.inspector.listening import Server

            # In here too, since listening loads a codec.
            server = Server(Address.parse(settings.inspect), settings.redact, session.say)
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
        os._exit(128 + _signal.SIGINT)
