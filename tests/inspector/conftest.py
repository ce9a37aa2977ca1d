from contextlib import ExitStack

import pytest

from tests.support.live import announced_url

# Runs each line of its input, and answers with an empty line.
OBEDIENT = """
    import gc, os, signal, sys, threading, time
    def allocate(size):
        return bytearray(size)  # allocated
    kept = []
    print(flush=True)
    for line in sys.stdin:
        exec(line)
        print(flush=True)
"""


class Program:
    def __init__(self, process):
        self.process = process
        self.url = announced_url(process)

    def do(self, statement):
        """What the statement printed, which must have no newline."""
        print(statement, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def finish(self):
        """The rest of its standard error."""
        errors = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, errors
        return errors


@pytest.fixture
def start(run):
    with ExitStack() as running:

        def start(*options, source=OBEDIENT):
            return Program(running.enter_context(run.started(source, "-q", *options)))

        yield start


@pytest.fixture
def program(start):
    program = start("--inspect=0")
    program.process.stdout.readline()
    return program
