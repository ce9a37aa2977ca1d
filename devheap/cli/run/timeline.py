"""The part of `--cpu` and `--trace` that lives in the profiled process."""

from devheap.capture.cpu_profiler import DEFAULT_CPU_INTERVAL, CpuProfiler
from devheap.cli.run.session import Session
from devheap.errors import Error


def record_timeline(session: Session) -> None:
    interval = session.settings.cpu_interval or DEFAULT_CPU_INTERVAL
    try:
        if session.settings.trace:
            from devheap.capture.tracer import Tracer

            tracer = Tracer(session.sampler, interval)
            tracer.recorder.write_at_ending()
            session.at_end.append(tracer.stop)
        else:
            profiler = CpuProfiler(interval)
            profiler._begin().write_at_ending()
            session.at_end.append(profiler.stop)
    except Error as error:
        session.say(error)
