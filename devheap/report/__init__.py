"""Text for people about a profile, shared by the commands and the integrations."""
