"""A window of arrays of random size rolls over a stream."""

import random
from collections import deque

import numpy as np

WINDOW = deque(maxlen=40)

for _ in range(300):
    WINDOW.append(np.ones(random.randrange(1000, 200_000)))
    WINDOW[-1].cumsum()
