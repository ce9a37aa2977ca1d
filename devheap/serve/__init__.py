"""Serves a running process's profile to pprof and Prometheus, from a process of its own.

`family` reads the process and its workers, `metrics` words a reading for Prometheus, and `server`
speaks HTTP.
"""
