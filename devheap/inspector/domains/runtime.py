"""The Runtime domain: the one context, the heap's size, and previews. Nothing is evaluated."""

import os

from devheap.capture.extension import core
from devheap.capture.sampler import running_samplers
from devheap.inspector import protocol
from devheap.inspector.domains.base import Domain, Result, command

_NO_EVALUATION = "devheap does not evaluate code; use the Memory and Performance panels"


class Runtime(Domain):
    EVENTS = ("executionContextCreated", "consoleAPICalled")

    @command("enable")
    def enable(self, _: object) -> None:
        context = {"id": 1, "origin": "", "name": f"python[{os.getpid()}]", "uniqueId": "1"}
        self.client.tell("Runtime.executionContextCreated", context=context)

    @command("disable", "discardConsoleEntries")
    def ignore(self, _: object) -> None:
        """There is no state behind these."""

    @command("runIfWaitingForDebugger")
    def run(self, _: object) -> None:
        self.client.let_program_run()

    @command("getIsolateId")
    def isolate(self, _: object) -> Result:
        return {"id": f"{os.getpid():x}"}

    @command("getHeapUsage")
    def heap_usage(self, _: object) -> Result:
        resident, anonymous = core.resident_sizes()
        # Only the sampler of `run` has seen the whole heap being allocated.
        first = running_samplers()[:1] if core.ending_is_arranged() else []
        used = first[0]._recorder.totals()[0] if first and first[0]._recorder else anonymous
        return {"usedSize": used, "totalSize": max(used, resident)}

    @command("evaluate", parameters=protocol.Evaluate)
    def evaluate(self, asked: protocol.Evaluate) -> None:
        # The Console shows no errors. It also tries each text as it is typed.
        if not asked.throw_on_side_effect:
            self.client.warn(_NO_EVALUATION)
        self.refuse(asked)

    @command("compileScript", "callFunctionOn", "runScript")
    def refuse(self, _: object) -> None:
        raise protocol.Refusal(_NO_EVALUATION)

    @command("getProperties", parameters=protocol.GetObject)
    def properties(self, asked: protocol.GetObject) -> Result:
        if asked.accessor_properties_only:
            return {"result": []}
        return {"result": [each.wire() for each in self.client.previews.fields(asked.object_id)]}

    @command("releaseObject", parameters=protocol.GetObject)
    def release(self, asked: protocol.GetObject) -> None:
        self.client.previews.release(asked.object_id)

    @command("releaseObjectGroup", parameters=protocol.ReleaseGroup)
    def release_group(self, asked: protocol.ReleaseGroup) -> None:
        self.client.previews.release_group(asked.object_group)

    def close(self) -> None:
        self.client.previews.release_all()
