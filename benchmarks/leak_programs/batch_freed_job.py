"""A job builds a large table and frees it, and the program then waits for the next."""

import time


def job():
    return sum(row["id"] for row in [{"id": n, "name": f"row {n}"} for n in range(300_000)])


job()
time.sleep(0.5)
