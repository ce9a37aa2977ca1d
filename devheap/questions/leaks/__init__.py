"""`leaks`: tells what keeps growing from what has levelled off. docs/leaks.md has the method.

`phases` finds the work in a process's history, and `trend` judges one series of sizes. `process`
gives each row its verdict, which `lasting` may take back. `tally` adds a row up over the processes,
and `answer` collects the rows. `holding` adds what a snapshot knows.
"""
