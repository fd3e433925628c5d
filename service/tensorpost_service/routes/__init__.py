"""The routes. Each takes the exchange and its path's parameters, and returns a document or a `Reply`."""

from fastapi.routing import APIRoute

from . import open_inference, operators, programs, runs, system, tensors, verification

ROUTES = [
    route
    for module in (operators, verification, tensors, programs, runs, system, open_inference)
    for route in module.router.routes
    if isinstance(route, APIRoute)
]
