"""An unbounded cache on a method keeps every instance and result, in a pool of threads."""

import functools
from concurrent.futures import ThreadPoolExecutor


class Document:
    def __init__(self, number):
        self.words = f"{number} lorem ipsum ".split() * 40  # leaks

    @functools.cache  # noqa: B019
    def length(self):
        return len(" ".join(self.words * 10))  # leaks


def measure(number):
    return Document(number).length()  # leaks


with ThreadPoolExecutor(4) as pool:
    for start in range(0, 12_000, 200):
        sum(pool.map(measure, range(start, start + 200)))
