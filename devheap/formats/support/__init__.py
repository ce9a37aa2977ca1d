"""What the format modules lean on: shared parsing, and bindings to other libraries."""
