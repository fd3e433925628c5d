"""Scores the verdict on fused kernels, beside `torch.testing.assert_close` and a flat tolerance of 1e-2.

Run `python -m benchmarks.verdicts_fused`. A planted fault counts if it makes some output's error at least four times
that of the sound kernel. It exits with 1 if the verdict fails a sound kernel, or misses more than 2% of the faults.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels import compile, run, verify
from tensorpost_tensors.dtypes import Array, DType, convert, widen
from tensorpost_tensors.values import read_tensor

from .pages import table
from .verdicts import DTYPES, is_close, to_torch
from .verdicts_fused_kernels import Kernel
from .verdicts_fused_problems import KINDS, Problem, Source, problems

_TIMES_LARGER, _MOST_MISSED = 4, 0.02
Outputs = Mapping[str, Array]


class Trial(NamedTuple):
    """One result, the largest share of a limit that it used, and whether each checker passed it."""

    family: str
    setting: str
    kernel: str
    sound: bool
    used: float
    passes: tuple[bool, bool, bool]


def _truth(problem: Problem) -> Outputs:
    if problem.subject == "scaled_matmul":
        return run("scaled_matmul", problem.inputs, {**problem.attrs, "out_dtype": "float64"}, "numpy")
    inputs = {
        name: convert(array, "float64") if array.itemsize > 1 and name != "w_scale" else array
        for name, array in problem.inputs.items()
    }
    if isinstance(problem.subject, str):
        return run(problem.subject, inputs, problem.attrs, "numpy")
    return compile(problem.subject(inputs))(inputs, "numpy")


def _results(problem: Problem, source: Source, torch: Any) -> Iterator[tuple[str, bool, Outputs, Mapping[str, Any]]]:
    """Each kernel's name, whether it is sound, its outputs, and its precision. A fault is planted in any one form."""
    truth, floats = _truth(problem), [widen(array).astype(np.float32) for array in problem.inputs.values()]

    def computed(form: str, fault: str = "") -> Outputs:
        kernel = Kernel(source.dtype, form, fault, tile=int(source.rng.choice([16, 32])))
        with np.errstate(all="ignore"):
            return {name: convert(array, source.dtype) for name, array in problem.kernel(kernel, *floats).items()}

    def errors(outputs: Outputs) -> Array:
        return np.array([np.linalg.norm(array.astype(np.float64) - truth[name]) for name, array in outputs.items()])

    sound = {form: computed(form) for form in problem.forms}
    yield from ((form, True, outputs, problem.forms[form]) for form, outputs in sound.items())
    if torch and problem.peer:
        results = problem.peer(torch, *(to_torch(torch, array) for array in problem.inputs.values()))
        outputs = {name: np.asarray(read_tensor(result.detach(), name)) for name, result in results.items()}
        yield "PyTorch", True, outputs, problem.peer_precision
    for fault in problem.faults:
        form = str(source.rng.choice(list(problem.forms)))
        faulty = computed(form, fault)
        if not (errors(faulty) <= _TIMES_LARGER * errors(sound[form])).all():
            yield fault, False, faulty, problem.forms[form]


def trials(
    seed: int,
    dtypes: Sequence[DType],
    kinds: Sequence[str],
    torch: Any = None,
    family: str = "",
    *,
    runs: int | None = None,
    most_faults: int | None = None,
) -> Iterator[Trial]:
    for dtype, kind in itertools.product(dtypes, kinds):
        source = Source(np.random.default_rng([seed, DTYPES.index(dtype), KINDS.index(kind)]), dtype, kind)
        for problem in (problem for problem in list(problems(source)) if family in problem.family):
            subject = problem.subject if isinstance(problem.subject, str) else problem.subject(problem.inputs)
            rounded = {name: convert(array, dtype) for name, array in _truth(problem).items()}
            for kernel, sound, outputs, precision in _results(
                replace(problem, faults=problem.faults[:most_faults]), source, torch
            ):
                verdict = verify(
                    subject, problem.inputs, outputs, problem.attrs, precision=precision, hints=False, runs=runs
                )
                pairs = [(widen(array), widen(rounded[name])) for name, array in outputs.items()]
                close = bool(torch) and all(is_close(torch, array, rounded[name]) for name, array in outputs.items())
                flat = all(np.allclose(got, wanted, rtol=1e-2, atol=1e-2) for got, wanted in pairs)
                setting = f"{dtype}, {kind}, {dict(precision)}"
                yield Trial(problem.family, setting, kernel, sound, verdict["used"], (verdict.passed, close, flat))


def _row(name: str, results: Sequence[Trial]) -> list[str]:
    sound, faulty = ([trial for trial in results if trial.sound == side] for side in (True, False))
    failed = [sum(not trial.passes[checker] for trial in sound) for checker in range(3)]
    missed = [sum(trial.passes[checker] for trial in faulty) for checker in range(3)]
    return [name, str(len(sound)), " / ".join(map(str, failed)), str(len(faulty)), " / ".join(map(str, missed))]


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the method's constants were set on seed 0")
    parser.add_argument("--dtype", choices=DTYPES, help="only this dtype")
    parser.add_argument("family", nargs="?", default="", help="only the kernels whose names hold this")
    arguments = parser.parse_args()
    dtypes = [arguments.dtype] if arguments.dtype else DTYPES
    results = list(trials(arguments.seed, dtypes, KINDS, torch, arguments.family))

    families = {trial.family: [other for other in results if other.family == trial.family] for trial in results}
    families |= {
        "PyTorch's own, among those": [trial for trial in results if trial.kernel == "PyTorch"],
        "**all**": results,
    }
    print("Each triple is for the verdict, assert_close and a flat 1e-2.\n")
    header = ["kernels", "sound", "failed", "faulty", "missed"]
    print(*table(header, [_row(name, members) for name, members in families.items()]), "", sep="\n")
    misjudged = [trial for trial in results if trial.passes[0] != trial.sound]
    for trial in misjudged:
        print(f"{'failed' if trial.sound else 'missed'}: {', '.join(trial[:3])}, at {trial.used:.2f}")
    nearest = max((trial for trial in results if trial.sound), key=lambda trial: trial.used)
    print(f"The sound result nearest its limit is {nearest.family}, {nearest.kernel}, at {nearest.used:.2f}.")
    faults = sum(not trial.sound for trial in results)
    sys.exit(any(trial.sound for trial in misjudged) or len(misjudged) > _MOST_MISSED * faults)


if __name__ == "__main__":
    main()
