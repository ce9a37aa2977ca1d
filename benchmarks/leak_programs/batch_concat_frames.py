"""Each chunk's result is joined to one data frame, which is copied every time."""

import numpy as np
import pandas as pd

total = pd.DataFrame()

for _ in range(300):
    chunk = pd.DataFrame(np.random.rand(20_000, 4))
    total = pd.concat([total, chunk[chunk[0] < 0.02]])  # leaks
