"""Rows are flushed in a few large batches, and the last is still open at the end."""

import csv
import io

batch = []

for number in range(117_000):
    batch.append({"id": number, "name": f"name {number}" * 10})
    if len(batch) == 40_000:
        csv.DictWriter(io.StringIO(), ["id", "name"]).writerows(batch[:100])
        batch = []
