"""Runs every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import sys
from importlib import import_module

NAMES = [
    "overhead",
    "costs",
    "libraries",
    "middleware",
    "processes",
    "converters",
    "readers",
    "snapshots",
    "pause",
    "stalls",
    "cpu",
    "live",
    "leaks",
    "report",
]

wanted, sys.argv[1:] = sys.argv[1:] or NAMES, []
if not set(wanted) <= set(NAMES):
    sys.exit(f"choose from {', '.join(NAMES)}")
for name in wanted:
    print(f"## {name}\n", flush=True)
    import_module(f"benchmarks.{name}").main()
