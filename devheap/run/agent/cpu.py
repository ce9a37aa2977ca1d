"""The part of `--cpu` and `--trace` that lives in the profiled process."""

from devheap.capture.cpu_profiler import DEFAULT_CPU_INTERVAL, CpuProfiler
from devheap.errors import Error
from devheap.run.agent.session import Session


def record_cpu(session: Session) -> None:
    interval = session.settings.cpu_interval or DEFAULT_CPU_INTERVAL
    try:
        if session.settings.trace:
            _trace(session, interval)
        else:
            profiler = CpuProfiler(interval)
            profiler._begin().write_at_ending()
            session.at_end.append(profiler.stop)
    except Error as error:
        session.say(error)


def _trace(session: Session, interval: float) -> None:
    from devheap.capture.tracer import Tracer

    def end() -> None:
        if not tracer.sees_collections:
            session.say("the program emptied gc.callbacks, so the trace lacks later collections")
        tracer.stop()

    tracer = Tracer(session.sampler, interval)
    tracer.recorder.write_at_ending()
    session.at_end.append(end)
