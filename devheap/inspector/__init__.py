"""The live DevTools protocol, served from inside the program.

`listening` owns the port, and `transport` speaks HTTP and WebSocket on each connection. A `session`
hands each request to one of the `domains`.
"""
