"""A set of the keys seen grows for ever, and its table doubles now and then."""

import hashlib

SEEN = set()

for number in range(200_000):
    record = b"%d," % number * 60
    key = hashlib.md5(record).hexdigest()  # leaks
    SEEN.add(key)  # leaks
