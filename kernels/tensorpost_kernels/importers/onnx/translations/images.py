"""Resampling of images, and moves between their channels and their pixels."""

from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .reductions import with_rank_of


def _given(value: Value | None) -> Value | None:
    """Before opset 13, an input that is not used is an empty tensor."""
    return None if value is None or 0 in (value.dims or ()) else value


@translates("Upsample")
def upsample(g: Builder, x: Value, scales: Value | list[float], *, mode: str = "nearest") -> Value:
    resized = g.op("resize", x, scales=scales, mode=mode.removeprefix("bi"), coordinates="asymmetric", rounding="floor")
    return with_rank_of(x, resized)


@translates("Resize")
def resize(
    g: Builder,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    axes: list[int] | None = None,
    antialias: int = 0,
    exclude_outside: int = 0,
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0.0,
) -> Value:
    coordinates = coordinate_transformation_mode
    if g.opset < 11 and roi is not None:  # The second input was then the scales.
        if mode == "nearest" and (roi.known("scales") < 1).any():
            raise Refusal("before opset 11, shrinking by 'nearest' is not defined. Export with 11 or later")
        return upsample(g, x, roi, mode=mode)
    if (coordinates, mode, nearest_mode) == ("tf_half_pixel_for_nn", "nearest", "floor"):
        coordinates, nearest_mode = "half_pixel", "round_prefer_ceil"
    resized = g.op(
        "resize",
        x,
        sizes=_given(sizes),
        scales=_given(scales),
        axes=axes,
        mode=mode,
        coordinates=coordinates,
        rounding=nearest_mode,
        aspect=keep_aspect_ratio_policy,
        antialias=antialias,
        exclude_outside=exclude_outside,
        cubic_a=cubic_coeff_a,
        roi=_given(roi) if coordinates == "tf_crop_and_resize" else None,
        fill=extrapolation_value,
    )
    return with_rank_of(x, resized)


@translates("GridSample")
def grid_sample(
    g: Builder, x: Value, grid: Value, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    both: Any = x.dtype if x.dtype == grid.dtype else "float64"
    attrs = {"mode": mode.removeprefix("bi"), "outside": padding_mode, "align_corners": align_corners}
    return g.op("grid_sample", x.cast(both), grid.cast(both), **attrs).cast(x.dtype)


@translates("RoiAlign")
def roi_align(
    g: Builder,
    x: Value,
    boxes: Value,
    batch_index: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Any:
    aligned = g.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    attrs = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, "aligned": aligned, "mode": mode}
    return g.op("roi_align", x, boxes, batch_index, output_size=[output_height, output_width], **attrs)


def _blocks_come_first(mode: str) -> bool:
    if mode not in ("DCR", "CRD"):
        raise Refusal(f"the mode {mode!r} is not supported")
    return mode == "DCR"


@translates("DepthToSpace")
def depth_to_space(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, depth, height, width), side = x.shape, blocksize
    channels = depth // side**2
    if _blocks_come_first(mode):
        blocks = x.reshape([batch, side, side, channels, height, width]).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape([batch, channels, side, side, height, width]).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape([batch, channels, height * side, width * side])


@translates("SpaceToDepth")
def space_to_depth(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, channels, height, width), side = x.shape, blocksize
    blocks = x.reshape([batch, channels, height // side, side, width // side, side])
    order = (0, 3, 5, 1, 2, 4) if _blocks_come_first(mode) else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape([batch, channels * side**2, height // side, width // side])
