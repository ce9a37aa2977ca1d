"""A spike's memory as a profile of its own, so that any question can be asked of it."""

from dataclasses import replace

from devheap.model.history import RecordedSpike
from devheap.model.profile import Profile, View
from devheap.model.selecting import only


def added_by(profile: Profile, spike: RecordedSpike) -> Profile:
    return _holding(profile, spike.added)


def at_top_of(profile: Profile, spike: RecordedSpike) -> Profile:
    live = enumerate(profile.views["live"].values)
    return _holding(profile, {at: size + spike.beyond_live.get(at, 0) for at, size in live})


def _holding(profile: Profile, sizes: dict[int, int]) -> Profile:
    """A spike keeps only bytes. Blocks and errors are in proportion to those of another view."""
    entries = [entry for entry, size in sizes.items() if size > 0]
    counts, variances = [], []
    for entry in entries:
        views = [view for view in profile.views.values() if view.values[entry] > 0]
        size = sizes[entry]
        like = next((view for view in views if view.values[entry] >= size / 2), None)
        like = like or max(views, key=lambda view: view.values[entry], default=None)
        scale = size / like.values[entry] if like else 0
        counts.append(round(like.counts[entry] * scale) if like and like.counts else 0)
        variances.append(like.variances[entry] * scale if like and like.variances else 0)
    bare = replace(profile, views={}, history=None, curve=None, spikes=None, notes=[])
    view = View([sizes[entry] for entry in entries], counts, None, variances)
    return replace(only(bare, entries), views={"peak": view}, default_view="peak")
