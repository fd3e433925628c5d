"""The routes. Each takes the exchange and its path's parameters, and returns a document or a `Reply`."""

from . import operators, system, tensors

ROUTERS = [operators.router, tensors.router, system.router]
