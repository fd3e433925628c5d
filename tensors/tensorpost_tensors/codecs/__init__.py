"""Documents and tensors as bytes: JSON, msgpack and safetensors."""
