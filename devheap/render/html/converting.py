"""The report as a format to convert to. It cannot be read back."""

from typing import BinaryIO

from devheap.model.profile import Profile
from devheap.questions.story import find_story
from devheap.render.html.writing import write_page
from devheap.render.text.story import sentences_of


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    story = find_story([("", profile)], view or None, {})
    story.sentences = sentences_of(story)
    return write_page(story, stream)
