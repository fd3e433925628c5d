"""The routes. Each takes the exchange and its path's parameters, and returns a document or a `Reply`."""

from fastapi.routing import APIRoute

from . import open_inference, operators, programs, runs, system, tensors, verification

ROUTES = [
    route
    for module in (operators, tensors, programs, runs, verification, system, open_inference)
    for route in module.router.routes
    if isinstance(route, APIRoute)
]
