"""Takes back the verdicts on memory that did not last, or that was one load."""

from collections.abc import Collection

from devheap.model.history import LEAST_SPIKE, size_at, went_on
from devheap.questions.grouping import RowKey
from devheap.questions.leaks.judged import NEGLIGIBLE, JudgedProcess, RowHistory


def mark_what_did_not_last(process: JudgedProcess, entries: dict[RowKey, list[int]]) -> None:
    """Only what the program held to the end of its work can be a leak, or have levelled off."""
    spikes = process.profile.spikes.kept if process.profile.spikes else []
    spikes = [spike for spike in spikes if spike.ended != "kept"]
    peak = process.profile.views.get("peak")
    in_spikes = {entry for spike in spikes for entry in spike.added}
    for key, track in process.tracks.items():
        own = in_spikes.intersection(entries[key]) if spikes else ()
        height = max((sum(s.added.get(e, 0) for e in own) for s in spikes), default=0)
        fatal = sum(s.added.get(e, 0) for s in spikes if s.ended == "killed" for e in own)
        if track.verdict == "growing" and track.remark != "freed":
            # A leak goes on in a spike too. It is the spike only if it was small before.
            if _loaded_and_waited(process):
                track.verdict, track.remark = "startup", None
            elif fatal > 0.9 * track.live > 0:
                track.verdict, track.remark = "spike", None
            elif height > 0.6 * track.live and _began_again(process, track, own):
                track.verdict, track.remark = "levelled", None
        elif fatal > track.live / 2:
            track.verdict, track.remark = "spike", None
        elif track.verdict == "growing" and height < track.held / 2:
            if _went_on_without(process, track.held):
                track.verdict = "freed"
        elif height > 2 * max(track.live, NEGLIGIBLE) and height >= track.held / 2:
            track.verdict, track.remark, track.held = "spike", "freed", max(track.held, height)
        elif track.remark == "freed" or (track.verdict == "levelled" and not track.live):
            track.verdict, track.remark = "freed", "freed"
        if track.verdict in ("levelled", "freed") and peak:
            highest = sum(map(peak.values.__getitem__, entries[key]))
            if highest > max(LEAST_SPIKE, 10 * track.live):
                track.verdict, track.remark, track.held = "freed", "freed", highest


def _began_again(process: JudgedProcess, track: RowHistory, entries: Collection[int]) -> bool:
    """Whether it rose only since its last spike, as a sawtooth does whose teeth are spikes."""
    spikes = process.profile.spikes.kept if process.profile.spikes else []
    its_own = (s for s in spikes if sum(s.added.get(e, 0) for e in entries) > track.live / 2)
    fell = max((spike.end for spike in its_own if spike.ended == "freed"), default=None)
    return (
        fell is not None and size_at(process.history.seconds, track.levels, fell) < track.live / 3
    )


def _loaded_and_waited(process: JudgedProcess) -> bool:
    """It kept all that it allocated, served no request, and has been idle for far longer."""
    history = process.history
    idle = history.seconds[-1] - history.seconds[process.work[-1]]
    is_long = idle > max(2, 10 * process.seconds_since(0))
    return is_long and not history.counts and _kept_share(process) > 0.9


def _kept_share(process: JudgedProcess) -> float:
    """Of what it allocated during its work."""
    live, activity = process.history.live, process.history.activity
    first, last = process.work[0], process.work[-1]
    return (live[last] - live[first]) / (activity[last] - activity[first])


def _went_on_without(process: JudgedProcess, size: int) -> bool:
    """Whether the total was last that much higher well before the end."""
    if not (curve := process.profile.curve):
        return False
    higher = [at for at, live in enumerate(curve.live) if live >= curve.live[-1] + size / 2]
    fell = min(higher[-1] + 1, len(curve.live) - 1) if higher else -1
    return went_on(curve.seconds[fell], curve.seconds[-1])
