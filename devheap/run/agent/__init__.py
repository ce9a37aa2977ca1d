"""The part of a run that lives inside each profiled process."""

import os

from devheap.capture.extension import core, unobserved
from devheap.run.agent.session import Session
from devheap.run.settings import Settings


def start_session(is_main: bool) -> None:
    """Starts what the settings ask for, before the program's first line."""
    # On 3.11, only this tells a subinterpreter from the main one.
    if core.ending_is_arranged():
        return
    with unobserved():
        settings = Settings.from_environment()
        if is_main and (settings.is_shared or os.path.exists(settings.output)):
            from devheap.run.agent.naming import choose_names

            choose_names(settings)
        session = Session(settings, is_main)
        snapshotter = None
        if settings.snapshot:
            from devheap.run.agent.snapshots import Snapshotter

            snapshotter = Snapshotter(session)
        if settings.every or settings.signal:
            from devheap.run.agent.dumps import Dumper

            Dumper(session, snapshotter)
        if is_main and settings.inspect:
            from devheap.run.agent.inspecting import start_inspector

            start_inspector(session)
        if is_main and (settings.cpu or settings.trace):
            from devheap.run.agent.cpu import record_cpu

            record_cpu(session)
