"""Rows are flushed in batches, but the rejected ones stay. One line makes both."""

import json

REJECTED, batch = [], []

for number in range(150_000):
    row = json.loads(f'{{"id": {number}, "text": "{"x" * 300}"}}')  # leaks
    (batch if number % 40 else REJECTED).append(row)  # leaks
    if len(batch) == 12_000:
        batch.clear()
