"""Random input for parsers that are far quicker than Hypothesis."""

import random


def random_texts(pieces, count):
    """Each is up to a dozen of the pieces."""
    chance = random.Random(1)
    return ("".join(chance.choices(pieces, k=chance.randrange(13))) for _ in range(count))
