"""The conformance cases and their pass rule."""

from pathlib import Path

import msgpack
import numpy as np

from tensorpost_tensors.dtypes import FLOATS, NAMES
from tensorpost_tensors.values import read_tensor


def load(family):
    files = sorted((Path(__file__).parent / family).glob("*.msgpack"))
    return [case for file in files for case in msgpack.unpackb(file.read_bytes())]


def assert_matches(got, want, rtol=0.0, atol=0.0, *, signed_zeros=False):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if NAMES[want.dtype] not in FLOATS:
        np.testing.assert_array_equal(got, want)
        return
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        close = np.isfinite(want) & (np.abs(got - want) <= atol + rtol * np.abs(want))
    good = (got == want) | (np.isnan(got) & np.isnan(want)) | close
    if signed_zeros:
        good &= (want != 0) | (got != 0) | (np.signbit(got) == np.signbit(want))
    assert good.all(), f"at {np.argwhere(~good)[:5].tolist()}: got {got[~good][:5]}, wanted {want[~good][:5]}"


def assert_passes(case, outputs):
    """`outputs` holds arrays or tensor documents."""
    assert outputs.keys() == case["outputs"].keys()
    signed_zeros = not case["op"].startswith("paddle.")
    for name, wanted in case["outputs"].items():
        pairs = zip(outputs[name], wanted, strict=True) if isinstance(wanted, list) else [(outputs[name], wanted)]
        for got, want in pairs:
            got, want = read_tensor(got, name), read_tensor(want, name)
            assert_matches(got, want, case["rtol"], case["atol"], signed_zeros=signed_zeros)
