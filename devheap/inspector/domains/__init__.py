"""A class for each domain of the protocol, and the scripts and objects that they share."""
