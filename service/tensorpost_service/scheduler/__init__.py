"""Deciding when work may have memory and threads."""
