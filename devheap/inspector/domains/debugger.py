"""The Debugger domain, which here only gives source text. Nothing can be paused."""

from devheap.inspector import protocol
from devheap.inspector.domains.base import Domain, Result, command


class Debugger(Domain):
    EVENTS = ("scriptParsed",)

    @command("enable")
    def enable(self, _: object) -> Result:
        self.client.scripts.announce_afresh()
        self.client.announce_scripts()
        return {"debuggerId": "devheap"}

    @command("disable")
    def disable(self, _: object) -> None:
        self.client.scripts.stop_announcing()

    @command("setPauseOnExceptions", "setAsyncCallStackDepth", "setBlackboxPatterns")
    def ignore(self, _: object) -> None:
        """DevTools sends these on connecting."""

    @command("getScriptSource", parameters=protocol.GetSource)
    def source(self, asked: protocol.GetSource) -> Result:
        return {"scriptSource": self.client.scripts.source(asked.script_id)}
