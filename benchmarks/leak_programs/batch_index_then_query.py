"""An index is built in the first part of the run, and only read after that."""

import random

INDEX = {}

for number in range(60_000):
    INDEX.setdefault(f"word {number % 20_000}", []).append(number)
for _ in range(2000):
    words = [f"word {random.randrange(20_000)}" for _ in range(40)]
    sorted(number for word in words for number in INDEX[word])
