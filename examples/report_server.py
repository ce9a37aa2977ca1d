"""Builds reports for a few seconds. Its audit log leaks, and its pages die only in cycles.

devheap run --trace trace.json examples/report_server.py
devheap classes trace.json
"""

import gc
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

AUDIT_LOG = []


class AuditEntry:
    def __init__(self, row):
        self.text = json.dumps(row)


class Page:
    def __init__(self, rows):
        self.cells = [Cell(self, row) for row in rows]


class Cell:
    def __init__(self, page, row):
        self.page = page
        self.text = f"{row['customer']}: {row['total']:.2f}"


def load_rows(count):
    return [{"customer": f"customer-{n}", "total": n * 1.07} for n in range(count)]


def audit(rows):
    AUDIT_LOG.extend(AuditEntry(row) for row in rows)


def archive(text):
    zlib.compress(text.encode())


def serve_report():
    rows = load_rows(40_000)
    text = "\n".join(cell.text for cell in Page(rows).cells)
    audit(rows[:6000])
    return text


def main():
    with ThreadPoolExecutor(1, "archiver") as archiver:
        for _ in range(12):
            archiver.submit(archive, serve_report())
            gc.collect()


if __name__ == "__main__":
    main()
