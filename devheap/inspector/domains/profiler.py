"""The Profiler domain: CPU recordings."""

import io

from devheap.capture.cpu_profiler import DEFAULT_CPU_INTERVAL, CpuProfiler
from devheap.formats.devtools.cpu_profile_writer import write_cpu_profile
from devheap.inspector import protocol
from devheap.inspector.domains.base import Domain, Result, as_profile, command
from devheap.recording import cpu  # noqa: F401  `profile` would import it in our thread.


class Profiler(Domain):
    _interval = DEFAULT_CPU_INTERVAL
    _profiler: CpuProfiler | None = None

    @command("enable")
    def enable(self, _: object) -> None:
        """There is nothing to set up."""

    @command("disable")
    def disable(self, _: object) -> None:
        self.close()

    @command("setSamplingInterval", parameters=protocol.SetCpuInterval)
    def set_interval(self, asked: protocol.SetCpuInterval) -> None:
        self._interval = asked.interval / 1e6

    @command("start")
    def start(self, _: object) -> None:
        self._profiler = self._profiler or CpuProfiler(self._interval).start()

    @command("stop")
    def stop(self, _: object) -> Result:
        if (profiler := self._profiler) is None:
            raise protocol.Refusal("no CPU profile is being recorded")
        self.close()
        profile = profiler.profile()
        self.client.announce_scripts(node.call_frame for node in profile.nodes)
        write_cpu_profile(profile, text := io.BytesIO())
        return as_profile(text.getvalue())

    def close(self) -> None:
        if self._profiler:
            self._profiler.stop()
        self._profiler = None
