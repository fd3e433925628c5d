"""What the kernels, the service and the client share: dtypes, tensors, errors and codecs. Not a public interface."""

__version__ = "0.1.0"
