"""A slice of each chunk is kept, and holds the whole chunk."""

import numpy as np

HEADS = []
reference = np.ones(8_000_000)

for number in range(400):
    chunk = np.full(25_000, number)  # leaks
    np.sort(np.concatenate([chunk, reference[:100_000]]))
    if number % 20 == 0:
        HEADS.append(chunk[:5])
