"""Deciding when work may have memory and threads, and what stays in memory between requests."""
