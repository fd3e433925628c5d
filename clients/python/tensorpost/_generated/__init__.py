# Written by scripts/generate_client.py. Change the operator's declaration, not this file.
"""Typed methods for the operators."""
