"""The one typed definition of each request, query and reply, in the form that it has as JSON.

Each module here belongs to the route module of its name. The OpenAPI document is made from these types, and a test
holds real replies to it. Requests are not decoded by them, since the readers allow more spellings and give better
errors.
"""
