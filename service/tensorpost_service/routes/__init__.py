"""The routes. Each takes the exchange and its path's parameters, and returns a document or a `Reply`."""

from . import open_inference, operators, programs, system, tensors

ROUTERS = [operators.router, tensors.router, programs.router, system.router, open_inference.router]
