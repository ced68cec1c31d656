"""What convolutions of any rank have in common."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunehub_engines.operators.base import Array, Product


class Convolution(Product):
    @property
    def spatial(self) -> str:
        return str(self.operator["layout"][1:].strip("C"))

    @property
    def weight_layout(self) -> str:
        return f"OI{self.spatial}" if self.channel_axis == 1 else f"{self.spatial}IO"

    @property
    def channel_axis(self) -> int:
        return int(self.operator["layout"].index("C"))

    @property
    def units(self) -> int:
        return int(self.operator["weight"][self.weight_layout.index("O")])

    @property
    def terms(self) -> int:
        return int(math.prod(self.operator["weight"]) // self.units)

    def attributes(self) -> dict[str, Any]:
        """Those that Relay and Relax both take."""
        return {
            "strides": self.operator["stride"],
            "data_layout": self.operator["layout"],
            "kernel_layout": self.weight_layout,
            **{name: self.operator[name] for name in ("padding", "dilation", "groups")},
        }

    def relay_attributes(self) -> dict[str, Any]:
        sizes = dict(zip(self.weight_layout, self.operator["weight"]))
        return {
            **self.attributes(),
            "channels": self.units,
            "kernel_size": [sizes[axis] for axis in self.spatial],
            "out_dtype": self.operator["out_dtype"],
        }

    def numpy(self, data: Array, weight: Array) -> Array:
        """One matrix product for each place in the kernel."""
        stride, padding, dilation, groups = (
            self.operator[name] for name in ("stride", "padding", "dilation", "groups")
        )
        rank = len(self.spatial)
        data = np.moveaxis(data, self.channel_axis, 1)
        data = np.pad(data, [(0, 0), (0, 0), *zip(padding[:rank], padding[rank:])])
        weight = weight.transpose([self.weight_layout.index(axis) for axis in "OI" + self.spatial])
        batch, (filters, channels, *kernel) = len(data), weight.shape
        starts = [n - (k - 1) * gap for n, k, gap in zip(data.shape[2:], kernel, dilation)]
        sizes = [math.ceil(count / step) for count, step in zip(starts, stride)]
        out = np.zeros((batch, groups, filters // groups, math.prod(sizes)), data.dtype)
        for place in np.ndindex(*kernel):
            window = [
                slice(at * gap, at * gap + count, step)
                for at, gap, count, step in zip(place, dilation, starts, stride)
            ]
            taps = np.ascontiguousarray(weight[(..., *place)]).reshape(groups, -1, channels)
            seen = np.ascontiguousarray(data[(..., *window)])
            out += taps @ seen.reshape(batch, groups, channels, -1)
        return np.moveaxis(out.reshape(batch, filters, *sizes), 1, self.channel_axis)
