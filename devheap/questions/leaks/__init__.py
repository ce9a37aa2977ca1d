"""Tells what keeps growing from what has levelled off. docs/leaks.md has the method.

`runs` gathers each process's history, `phases` finds the work in it, and `trend` judges one series
of sizes. `process` gives each row its verdict, `findings` adds the processes up, and `text` prints.
"""
