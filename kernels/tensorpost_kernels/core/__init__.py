"""Declaring operators, and binding a call to one. Nothing here knows a back end."""
