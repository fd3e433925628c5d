"""Readers of other formats, each of which turns a model into a program document."""
