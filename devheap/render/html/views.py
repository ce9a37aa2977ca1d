"""The flame graph's views beyond the profile's own: spikes, kills, and a difference's two sides."""

from copy import copy
from dataclasses import replace
from urllib.parse import urlencode

from devheap.model.profile import Label, Profile, View
from devheap.model.selecting import only
from devheap.questions.spikes import Kill, Spike
from devheap.questions.story import Story

EXTRA_VIEW = "devheap.view"
"""The label of their entries, whose numbers are in the story's view."""


def spike_view(spike: Spike) -> str:
    return f"spike {spike.number}"


def kill_view(kill: Kill) -> str:
    return spike_view(kill.in_spike) if kill.in_spike else f"kill of {kill.pid}"


def link_to(view: str) -> str:
    return f"#{urlencode({'view': view})}"


def with_extra_views(story: Story) -> tuple[Profile, list[str]]:
    """Also returns their names."""
    whole, extras = story.whole, dict[str, Profile]()
    if story.is_difference:
        sides = {"grew": 1, "shrank": -1} if story.top.total >= 0 else {"shrank": -1, "grew": 1}
        extras = {name: _side(whole, story.view, sign) for name, sign in sides.items()}
        whole = only(replace(whole, views={story.view: whole.views[story.view]}), [])
    for spike in story.spikes.spikes if story.spikes else ():
        extras |= {spike_view(spike): spike.stacks} if spike.stacks else {}
    for kill in story.spikes.kills if story.spikes else ():
        extras |= {kill_view(kill): kill.stacks} if kill.stacks else {}
    return _joined(whole, story.view, extras) if extras else whole, list(extras)


def _side(change: Profile, name: str, sign: int) -> Profile:
    view = change.views[name]
    counts = view.counts and [max(0, sign * count) for count in view.counts]
    values = [max(0, sign * value) for value in view.values]
    return replace(change, views={name: View(values, counts, None, view.variances)})


def _joined(whole: Profile, shown: str, extras: dict[str, Profile]) -> Profile:
    frames, stacks = list(whole.frames), list(whole.stacks)
    labels = list(whole.labels or [()] * len(stacks))
    views = {
        name: View(copy(view.values), copy(view.counts), None, copy(view.variances))
        for name, view in whole.views.items()
    }
    for name, extra in extras.items():
        stacks += (tuple(len(frames) + frame for frame in stack) for stack in extra.stacks)
        labels += (
            (*extra.labels_of(at), Label(EXTRA_VIEW, name)) for at in range(len(extra.stacks))
        )
        frames += extra.frames
        [numbers], zeros = extra.views.values(), [0] * len(extra.stacks)
        for key, view in views.items():
            for column in "values", "counts", "variances":
                if (ours := getattr(view, column)) is not None:
                    ours += (key == shown and getattr(numbers, column)) or zeros
    return replace(whole, frames=frames, stacks=stacks, labels=labels, views=views, pprof=None)
