"""The errors that only HTTP has."""

from tensorpost_tensors.errors import TensorpostError


class MethodNotAllowed(TensorpostError):
    status, code = 405, "method_not_allowed"


class Stalled(TensorpostError):
    status, code = 408, "client_timeout"


class UnsupportedEncoding(TensorpostError):
    status, code = 415, "unsupported_encoding"


class HeadersTooLarge(TensorpostError):
    status, code = 431, "headers_too_large"
