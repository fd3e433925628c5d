"""The routes. Each takes the exchange and its path's parameters, and returns a document or a `Reply`."""

from fastapi.routing import APIRoute

from . import open_inference, operators, programs, system, tensors, verification

ROUTES = [
    route
    for module in (operators, verification, tensors, programs, system, open_inference)
    for route in module.router.routes
    if isinstance(route, APIRoute)
]
