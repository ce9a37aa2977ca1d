"""Tells what keeps growing from what has levelled off. docs/leaks.md has the method.

`runs` gathers each process's history, `trend` judges one series of sizes, `findings` makes rows
of the two, and `text` prints them.
"""
