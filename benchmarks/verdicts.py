"""Scores the verdict beside `torch.testing.assert_close`: sound kernels should pass, and planted faults fail.

Run `python -m benchmarks.verdicts`. It exits with 1 if the verdict fails a sound kernel or misses a fault in silence.
"""

import argparse
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels import InvalidRequest, run, verify
from tensorpost_kernels.backends.interface import BACKENDS
from tensorpost_tensors.dtypes import NAMES, Array, DType, convert
from tensorpost_tensors.values import read_tensor

from .verdicts_kernels import FAULTY_PARTS, ORDERS, PROBLEMS, Parts, Problem, spoiled, truncated

DTYPES: tuple[DType, ...] = ("float32", "float16", "bfloat16")
MAGNITUDES = (0.01, 1, 10)
KINDS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Any]] = {
    "zero-mean": lambda rng, shape: rng.standard_normal(shape),
    "one sign": lambda rng, shape: rng.uniform(0, 1, shape),
    "constant": lambda rng, shape: np.full(shape, rng.uniform(0.1, 1)),
    "regions of zeros": lambda rng, shape: rng.standard_normal(shape) * (np.indices(shape).sum(0) // 5 % 3 == 0),
}
_DESCRIBED = "PyTorch, with its 16-bit accumulator described"


class Trial(NamedTuple):
    """One result, and what each checker made of it."""

    setting: str
    kernel: str
    sound: bool
    passed: bool
    warned: bool
    close: bool | None


def _each(change: Callable[[Any], Any], tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(map(change, item)) if isinstance(item, list) else change(item) for name, item in tensors.items()}


def to_torch(torch: Any, array: Array) -> Any:
    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, NAMES[array.dtype]))


def is_close(torch: Any, got: Array, wanted: Array) -> bool:
    try:
        torch.testing.assert_close(to_torch(torch, got), to_torch(torch, wanted), equal_nan=True)
    except AssertionError:
        return False
    return True


def _results(
    problem: Problem, inputs: Mapping[str, Any], dtype: DType, torch: Any, backends: Sequence[str]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The results of the sound kernels, and of the faulty ones."""
    widened = _each(lambda array: array.astype(np.float32), inputs).values()
    sound = {name: convert(problem.model(Parts(order), *widened), dtype) for name, order in ORDERS.items()}
    for backend in backends:
        try:
            sound[backend] = run(problem.op, inputs, problem.attrs, backend, [problem.output])[problem.output]
        except InvalidRequest as refusal:
            if refusal.code != "unsupported_backend":
                raise
    if torch:
        result = problem.peer(torch, *_each(lambda array: to_torch(torch, array), inputs).values())
        # Without instructions for a 16-bit dtype, PyTorch adds up a filter gradient in it, one image after another.
        name = _DESCRIBED if problem.op == "conv2d_grad" and dtype != "float32" else "PyTorch"
        sound[name] = np.asarray(read_tensor(result, "result"))
    exact = _each(lambda array: array.astype(np.float64), inputs)
    faulty = {name: convert(problem.model(parts, *widened), dtype) for name, parts in FAULTY_PARTS.items()}
    faulty["truncation"] = truncated(run(problem.op, exact, problem.attrs, "numpy")[problem.output], dtype)
    return sound, faulty | dict(spoiled(sound["pairwise"]))


def trials(
    problem: Problem,
    magnitudes: Sequence[float],
    backends: Sequence[str],
    torch: Any = None,
    seed: int = 0,
    dtypes: Sequence[DType] = DTYPES,
) -> Iterator[Trial]:
    rng = np.random.default_rng(seed)
    for dtype, magnitude, kind in itertools.product(dtypes, magnitudes, KINDS):
        draw = KINDS[kind]
        inputs = _each(lambda shape: convert(draw(rng, shape) * magnitude, dtype), problem.shapes)  # noqa: B023
        with np.errstate(all="ignore"):
            sound, faulty = _results(problem, inputs, dtype, torch, backends)
        # A fault that does not apply, or that these inputs never reach, leaves a sound kernel's very result.
        shown = {
            name: got for name, got in faulty.items() if not any(np.array_equal(got, good) for good in sound.values())
        }
        for name, got in (sound | shown).items():
            precision = {"accumulate": dtype} if name == _DESCRIBED else None
            verdict = verify(problem.op, inputs, {problem.output: got}, problem.attrs, precision=precision, hints=False)
            close = is_close(torch, got, sound["numpy"]) if torch else None
            setting = f"{problem.op} {dtype} {kind} x{magnitude}"
            yield Trial(setting, name, name in sound, verdict["passed"], bool(verdict["warnings"]), close)


def is_misjudged(trial: Trial) -> bool:
    return not trial.passed if trial.sound else trial.passed and not trial.warned


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("ops", nargs="*", help="the operators to try, if not all")
    arguments = parser.parse_args()
    problems = [problem for problem in PROBLEMS if problem.op in arguments.ops or not arguments.ops]
    results = [
        trial for problem in problems for trial in trials(problem, MAGNITUDES, [*BACKENDS], torch, arguments.seed)
    ]

    print("| sound kernels | results | verdict passes | `assert_close` passes |\n|---|--:|--:|--:|")
    groups = {
        "other orders of summation": [*ORDERS],
        "our back ends": [*BACKENDS],
        **{name: [name] for name in ("PyTorch", _DESCRIBED)},
    }
    for title, names in (groups | {"**all**": [*itertools.chain(*groups.values())]}).items():
        rows = [trial for trial in results if trial.kernel in names]
        print(f"| {title} | {len(rows)} | {sum(row.passed for row in rows)} | {sum(bool(row.close) for row in rows)} |")
    print(
        "\n| planted fault | results | verdict fails | only warns | misses | `assert_close` misses |"
        "\n|---|--:|--:|--:|--:|--:|"
    )
    faults = [trial for trial in results if not trial.sound]
    for title in [*sorted({trial.kernel for trial in faults}), "**all**"]:
        rows = [trial for trial in faults if title in (trial.kernel, "**all**")]
        counts = Counter("fails" if not row.passed else "warns" if row.warned else "misses" for row in rows)
        missed = sum(bool(row.close) for row in rows)
        print(f"| {title} | {len(rows)} | {counts['fails']} | {counts['warns']} | {counts['misses']} | {missed} |")
    warned = Counter(
        trial.setting.split(" ", 1)[1].rpartition(" ")[0]
        for trial in results
        if trial.kernel == "numpy" and trial.warned
    )
    print(f"\nWarnings on right results, out of {len(problems) * len(MAGNITUDES)} settings each:")
    for dtype in DTYPES:
        print(dtype, {kind: warned[f"{dtype} {kind}"] for kind in KINDS})
    misjudged = list(filter(is_misjudged, results))
    for trial in misjudged:
        print(f"{'failed' if trial.sound else 'missed'}: {trial.kernel} in {trial.setting}")
    sys.exit(bool(misjudged))


if __name__ == "__main__":
    main()
