"""The errors that devheap raises. Each message is one line, fit to show to a user."""


class Error(Exception):
    """The base of all our errors. On the command line: exit status 1."""


class InvalidProfile(Error):
    """A file is damaged, foreign, or breaks its format's rules."""


class UsageError(Error, ValueError):
    """An argument makes no sense. On the command line: exit status 2."""
