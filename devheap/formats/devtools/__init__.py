"""The DevTools wire formats: writers, and the pydantic models that validate them."""
