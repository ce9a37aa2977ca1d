"""Work of a known CPU time, and ways to read a CPU profile."""

import math
from collections import Counter

SPIN = """\
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        until = time.monotonic() + left
        while time.monotonic() < until: pass
    return seconds - left
"""
"""The start of a test's program. It seldom reads its CPU clock: on a busy machine, that gets a
thread preempted between the kernel's ticks, where no timer fires."""

_names = {}
exec(compile(SPIN, "<spin>", "exec"), _names)
spin = _names["spin"]

TICK = 0.01
"""Seconds: the longest kernel tick. Each end of a stretch of work can be misplaced by one."""


def stack(profile, index):
    """The names from the outermost frame to this node's."""
    names = []
    while index:
        names.append(profile.nodes[index].call_frame.function_name)
        index = profile.nodes[index].parent
    return names[::-1]


def seconds_under(profile):
    """The time in each function and all that it calls, by the last part of its name."""
    totals = Counter()
    for index, time in enumerate(profile.self_times()):
        for name in {name.rpartition(".")[2] for name in stack(profile, index)}:
            totals[name] += time / 1e6
    return totals


def share_error(share, samples):
    """Four standard errors of a share that is measured with this many samples."""
    return 4 * math.sqrt(share * (1 - share) / samples)
