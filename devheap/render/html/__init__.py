"""The report: one HTML file that tells a profile's whole story and needs nothing else.

`sections` are plain HTML, made here. The flame graph and its table are drawn by the scripts in
assets/, from what `stacks` packs.
"""
