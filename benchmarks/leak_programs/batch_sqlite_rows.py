"""A log table in an in-memory database is never pruned. The memory is SQLite's."""

import json
import sqlite3

database = sqlite3.connect(":memory:")
database.execute("create table log (entry)")

for number in range(30_000):
    entry = json.dumps({"id": number, "tags": list(range(40))})
    database.execute("insert into log values (?)", [entry])  # leaks
