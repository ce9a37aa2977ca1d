"""The part of a run that lives inside each profiled process."""
