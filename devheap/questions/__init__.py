"""Answers to the questions that users ask of a profile: data in, data out."""
