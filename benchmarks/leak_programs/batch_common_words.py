"""Words are counted. The common ones come at once, and the last of the rare ones late."""

import random
from collections import Counter

COUNTS = Counter()

for _ in range(3000):
    COUNTS.update(f"word {int(15_000 ** random.random())}" * 8 for _ in range(200))
