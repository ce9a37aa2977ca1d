"""The report as a format to convert to. It cannot be read back."""

from typing import BinaryIO

from devheap.model.profile import Profile
from devheap.questions.story import find_story
from devheap.render.html.writing import write_page


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    return write_page(find_story([("", profile)], view or None, {}), stream)
