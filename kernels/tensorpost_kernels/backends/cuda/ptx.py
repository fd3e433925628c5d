"""From traced IR to PTX, the assembly language that the driver compiles for whichever card it has."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from tensorpost_kernels.codegen.compiler import optimize
from tensorpost_kernels.codegen.target import Target

from .card import THREADS

TARGET = Target(fuses=True, converts_float16=True)
_TRIPLE = "nvptx64-nvidia-cuda"
_C_FUNCTION = re.compile(r"^declare \w+ @(\w+)\(", re.MULTILINE)  # intrinsics have dots in their names


@cache
def _machine() -> Any:
    """For the oldest card that CUDA 13 serves. From version 8.1, a kernel may have more than 512 arguments."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine("sm_75", "+ptx81", opt=3)


@cache
def _libdevice() -> bytes:
    from cuda.pathfinder import find_bitcode_lib

    return Path(find_bitcode_lib("device")).read_bytes()


def to_ptx(source: str) -> str:
    """Needs no card. The bound on threads keeps the kernel within the registers that a block can have."""
    head = rf'define ptx_kernel void @entry(\1) nounwind "nvvm.maxntid"="{THREADS}"'
    source = re.sub(r"define void @entry\((.*)\) nounwind", head, source)
    c_functions = _C_FUNCTION.findall(source)
    for name in c_functions:
        source = source.replace(f"@{name}(", f"@__nv_{name}(")
    machine = _machine()
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        if c_functions:  # a card has no C library, so NVIDIA's libdevice stands in
            library = llvm.parse_bitcode(_libdevice(), context)
            library.triple, library.data_layout = module.triple, module.data_layout
            module.link_in(library)
            for each in (*module.functions, *module.global_variables):
                if not each.is_declaration and each.name != "entry":
                    each.linkage = "internal"
        optimize(module, machine)
        return str(machine.emit_assembly(module))
