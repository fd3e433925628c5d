"""Holding a candidate to what its subject allows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size
from tensorpost_tensors.names import subfield

from ..core.binding import each
from ..core.floats import narrowest, smallest_normal
from ..runtime.jobs import checkpoint
from . import results
from .candidates import Piece, piece_of
from .comparison import Comparison
from .places import Axes
from .precision import Precision
from .simulation import Chance
from .subjects import OneCall, Reading, Subject, with_tolerances

_ZEROS = (
    "{count} elements are zero where the truth is far from that. "
    "The declared precision is so loose that it allows each of them, but no sound kernel gives so many."
)


class Judged(NamedTuple):
    """The comparison of each tensor of each output, or None for one that does not fit."""

    comparisons: dict[str, list[Comparison | None]]
    warnings: list[str]

    @property
    def made(self) -> list[Comparison]:
        return [comparison for listed in self.comparisons.values() for comparison in listed if comparison]

    @property
    def within_limits(self) -> bool:
        return all(comparison.used <= 1 for comparison in self.made)


@dataclass(frozen=True)
class Claim:
    """A candidate for a subject. `tolerances` are the caller's own `rtol` and `atol`."""

    subject: Subject
    candidate: Mapping[str, list[Any]]
    precision: Precision
    chance: Chance
    tolerances: tuple[float, float] | None
    allow_dirty_padding: bool
    maps: bool

    @cached
    def pieces(self) -> dict[str, list[Piece]]:
        """The tensors of each output that has the right number of them."""
        options = {"wider": self.precision.takes_wider, "dirty": self.allow_dirty_padding}
        return {
            name: [
                piece_of(tensor, spec, subfield("candidate", name), any_float=name in self.subject.inner, **options)
                for tensor, spec in zip(self.candidate[name], each(specs), strict=True)
            ]
            for name, specs in self.subject.outputs.items()
            if len(self.candidate[name]) == len(each(specs))
        }

    def judged(self) -> Judged:
        """The comparisons under its own precision. A large product's cheaper, tighter bound settles most verdicts."""
        hasty = replace(self.precision, hasty=True)
        terms = self.subject.terms_if_large if isinstance(self.subject, OneCall) and not self.tolerances else None
        if terms and hasty.chip(self.subject.calls[0]).is_fine:
            judged = self.compare(hasty)
            # The full bound is at most this many times larger, so it would fail nearly the same elements.
            if all(np.count_nonzero(each.shares > terms / 4) >= 0.95 * each.mismatches for each in judged.made):
                return judged
        return self.compare(self.precision)

    def compare(self, precision: Precision, subject: Subject | None = None) -> Judged:
        """The comparisons under this precision, perhaps with another subject that has the same outputs."""
        reading = self._reading(precision, subject or self.subject)
        comparisons: dict[str, list[Comparison | None]] = {}
        for name, pieces in self.pieces.items():
            checkpoint()
            comparisons[name] = [
                None if array is None else Comparison(array, spec, allowances, flush=precision.flush_subnormals)
                for (spec, array, _), allowances in zip(pieces, reading.allowances[name], strict=True)
            ]
        return Judged(comparisons, list(reading.warnings))

    def _reading(self, precision: Precision, subject: Subject) -> Reading:
        if self.tolerances:
            rtol, atol = self.tolerances
            expected = subject.expected()
            return Reading({name: [[with_tolerances(one, rtol, atol)] for one in expected[name]] for name in expected})
        dtypes = {name: each(specs)[0].dtype for name, specs in subject.outputs.items()}
        dtypes |= {name: pieces[0].spec.dtype for name, pieces in self.pieces.items() if pieces}
        got = {name: pieces[0].array for name, pieces in self.pieces.items() if len(pieces) == 1}
        got = {name: array for name, array in got.items() if array is not None}
        return subject.allowances(precision, dtypes, got, self.chance)

    def outputs(self, judged: Judged) -> tuple[dict[str, results.Result], list[str]]:
        """The result for each output, and why the verdict may prove little."""
        zeros, outputs, warnings = self._false_zeros(judged), {}, list(judged.warnings)
        for name, specs in self.subject.outputs.items():
            if name not in self.pieces:
                finding = f"the list has {len(self.candidate[name])} tensors, but should have {len(specs)}."
                outputs[name] = results.unfit(sum(spec.size for spec in specs), [finding])
                continue
            found, weaknesses = [], []
            for piece, comparison in zip(self.pieces[name], judged.comparisons[name], strict=True):
                weaknesses.append(list(comparison.weaknesses()) if comparison else [])
                if comparison is None:
                    found.append(results.unfit(size(piece.spec.size), piece.findings))
                    continue
                findings = [*piece.findings, *filter(None, [comparison.crowding(), zeros.get(comparison)])]
                found.append(results.compared(comparison, findings, self._axes(name, piece.spec.ndim), maps=self.maps))
            outputs[name] = results.merged(found) if isinstance(specs, list) else found[0]
            warnings += [f"{name}: {weakness}" for weakness in weaknesses[0]] if all(weaknesses) else []
        return outputs, warnings

    def _false_zeros(self, judged: Judged) -> dict[Comparison, str]:
        """A finding for each tensor that passes with mostly zeros, only because a narrow type makes the bound loose."""
        kinds = [*self.precision.kinds, *filter(None, (self.precision.chip(call).data for call in self.subject.calls))]
        least = max(map(smallest_normal, kinds), default=0)  # below which a narrow type may well give zero

        def lost(comparison: Comparison, where: Any = True) -> int:
            live = np.abs(comparison.wanted) >= least
            count = int(np.count_nonzero(live & (comparison.got == 0) & where))
            return count if count > np.count_nonzero(live) / 2 and count >= min(2, comparison.got.size) else 0

        if self.tolerances or not (self.precision.declared or (kinds and narrowest(*kinds) != "float32")):
            return {}
        if not any(each.is_float and not each.mismatches and not each.got.all() and lost(each) for each in judged.made):
            return {}
        pairs = zip(judged.made, self.compare(self.precision.strict()).made, strict=True)
        counts = {
            loose: lost(strict, strict.wrong) for loose, strict in pairs if loose.is_float and not loose.mismatches
        }
        return {comparison: _ZEROS.format(count=count) for comparison, count in counts.items() if count}

    def _axes(self, name: str, rank: int) -> Axes:
        layouts = [call.attrs.get("data_format") or call.attrs.get("data_layout") for call in self.subject.calls]
        if layout := next(filter(None, reversed(layouts)), None):
            return Axes.of_images(rank, channels_last=str(layout).endswith("C") and "filter" not in name)
        has_products = any(
            "matmul" in call.operator.name or "attention" in call.operator.name for call in self.subject.calls
        )
        return Axes.of_matrices(rank) if has_products else Axes.of_images(rank, channels_last=False)
