"""Names the native frames of a recording, from the libraries' files and outside the hook."""
