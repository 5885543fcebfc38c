"""The Sampler: how a shader reads a texture between its texels and beyond its edges."""

from dataclasses import dataclass

from vkcompute.base.arguments import option
from vkcompute.errors import ArgumentError

# Each in the order of Vulkan's numbers for them.
FILTERS = ("nearest", "linear")
ADDRESSES = ("repeat", "mirror", "clamp", "border")
COMPARISONS = ("never", "less", "equal", "less_equal", "greater", "not_equal", "greater_equal", "always")
BORDERS = ("transparent", "black", "white")


@dataclass(frozen=True, init=False)
class Sampler:
    """For a sampler that is bound apart from its texture, or for `Texture.sampled`. It belongs to no device.

    filter: "linear" or "nearest", among the texels of a mip level.
    address: what lies beyond an edge: "clamp", "repeat", "mirror" or "border"; or one of those for each of x, y and z.
    mip_filter: "linear" or "nearest", among the mip levels. By default it is `filter`.
    border: the colour beyond a "border": "transparent" (all zeros), "black" or "white".
    compare: for a shadow sampler, when the reference passes against the depth: "less", "less_equal", "greater",
        "greater_equal", "equal", "not_equal", "always" or "never".
    """

    filter: str
    address: tuple[str, str, str]
    mip_filter: str
    border: str
    compare: str | None

    def __init__(
        self,
        *,
        filter: str = "linear",
        address: str | tuple[str, ...] = "clamp",
        mip_filter: str | None = None,
        border: str = "transparent",
        compare: str | None = None,
    ) -> None:
        axes = list(address) if isinstance(address, tuple | list) else [address]
        if not 1 <= len(axes) <= 3:
            raise ArgumentError(f"Sampler: address: expected one mode, or one for each axis, got {address!r:.80}")
        mip_filter = filter if mip_filter is None else mip_filter
        option(filter, FILTERS, "Sampler: filter")
        option(mip_filter, FILTERS, "Sampler: mip_filter")
        option(border, BORDERS, "Sampler: border")
        for each in axes:
            option(each, ADDRESSES, "Sampler: address")
        if compare is not None:
            option(compare, COMPARISONS, "Sampler: compare")
        for_each_axis = tuple(axes + axes[-1:] * 2)[:3]
        vars(self).update(filter=filter, address=for_each_axis, mip_filter=mip_filter, border=border, compare=compare)


NEAREST = Sampler(filter="nearest")
