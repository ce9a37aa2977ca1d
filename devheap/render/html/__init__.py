"""The report: one HTML file with every answer, which needs no other file.

`sections` are plain HTML, made here. The flame graph and its table are drawn by the scripts in
assets/, from what `stacks` packs.
"""
