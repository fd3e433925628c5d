import tensorpost_kernels
from tensorpost_kernels.core.registry import find_operator


def node(op, output, attrs=None, **inputs):
    outputs = output if isinstance(output, dict) else {next(iter(find_operator(op).outputs)): output}
    return {"op": op, "inputs": inputs, "attrs": attrs or {}, "outputs": outputs}


def program(nodes, outputs, constants=None, dtype="float32", **shapes):
    placeholders = {name: {"dtype": dtype, "shape": list(shape)} for name, shape in shapes.items()}
    return {"placeholders": placeholders, "constants": constants or {}, "nodes": nodes, "outputs": outputs}


def one_by_one(document, inputs, backend):
    """Every value of a program, from a call for each node."""
    values = document["constants"] | inputs
    for each in document["nodes"]:
        given = {
            port: [values[n] for n in names] if isinstance(names, list) else values[names]
            for port, names in each["inputs"].items()
        }
        results = tensorpost_kernels.run(each["op"], given, each["attrs"], backend)
        values |= {name: results[port] for port, name in each["outputs"].items()}
    return values
