import math

import numpy as np
from scipy.ndimage import map_coordinates

from support.given import Given
from support.records import floats, record

# Rois get no gradient, so they are plain arrays, which have one dtype.
DOUBLE = {"dtypes": ("float64",), "batched": (0, 1)}
# The images are truncated, and lie between whole numbers so that finite differences do not change them.
ROIS = np.array([[0.5, 1.2, 0.7, 9.1, 7.9], [1.5, -5.3, 3.4, 4.4, 17.2], [1.5, 6.2, 4.1, 6.4, 4.3], [-1.5, 0, 0, 4, 4]])


def sample(maps, y, x, mode="nearest"):
    """Every channel's bilinear value at one place."""
    return np.array([map_coordinates(plane, [[y], [x]], order=1, mode=mode)[0] for plane in maps])


def each_bin(data, rois, bins, channels, value):
    result = np.zeros((len(rois), channels, *bins))
    for index, i, j in np.ndindex(len(rois), *bins):
        if rois[index, 0] >= 0:
            result[index, :, i, j] = value(data[int(rois[index, 0])], index, i, j)
    return result


def aligned_bins(data, rois, bins, ratio, frame, own_channels=False):
    def value(maps, index, i, j):
        height, width, to_image = frame(*rois[index, 1:])
        down, across = (ratio or math.ceil(side / count) for side, count in zip((height, width), bins))
        maps = maps.reshape(-1, *bins, *maps.shape[1:])[:, i, j] if own_channels else maps
        places = [
            to_image(height * (i + (a + 0.5) / down) / bins[0], width * (j + (b + 0.5) / across) / bins[1])
            for a, b in np.ndindex(down, across)
        ]
        near = [(y, x) for y, x in places if -1 <= y <= maps.shape[1] and -1 <= x <= maps.shape[2]]
        return sum(sample(maps, y, x) for y, x in near) / len(places)

    return each_bin(data, rois, bins, data.shape[1] // (math.prod(bins) if own_channels else 1), value)


def upright(least, shift):
    def frame(*corners):
        left, top, right, bottom = np.array(corners) / 2 - shift
        return max(bottom - top, least), max(right - left, least), lambda y, x: (top + y, left + x)

    return frame


def rotated(center_x, center_y, width, height, degrees):
    def to_image(y, x):
        place = complex(x - width / 2, y - height / 2) * np.exp(-1j * np.radians(degrees))
        return center_y + place.imag, center_x + place.real

    return height, width, to_image


record("_contrib_ROIAlign", lambda x, rois: aligned_bins(x, rois, (2, 3), 0, upright(1, 0)), floats(2, 3, 5, 6), ROIS,
       attrs={"pooled_size": (2, 3), "spatial_scale": 0.5}, **DOUBLE)  # fmt: skip
record("_contrib_ROIAlign", lambda x, rois: aligned_bins(x, rois, (2, 2), 2, upright(0, 0.5), True), floats(2, 8, 5, 6),
       Given(ROIS), order=0, attrs={"pooled_size": (2, 2), "spatial_scale": 0.5, "sample_ratio": 2, "aligned": True,
                                    "position_sensitive": True})  # fmt: skip
record("_contrib_RROIAlign", lambda x, rois: aligned_bins(x, rois, (2, 3), 0, rotated), floats(2, 2, 5, 6),
       np.array([[1, 2.5, 2.2, 4.1, 3.0, 30], [0, 5.1, 0.4, 6.3, 4.4, -100]]),
       attrs={"pooled_size": (2, 3), "spatial_scale": 1}, **DOUBLE)  # fmt: skip


def whole_pixels(start, length, index, count):
    low, high = math.floor(start + length / count * index), math.ceil(start + length / count * (index + 1))
    return slice(max(low, 0), max(high, 0))


def bin_maxima(data, rois):
    def value(maps, index, i, j):
        left, top, right, bottom = np.round(rois[index, 1:])
        window = maps[:, whole_pixels(top, bottom - top + 1, i, 2), whole_pixels(left, right - left + 1, j, 3)]
        return window.max((1, 2)) if window.size else 0

    return each_bin(data, rois, (2, 3), 2, value)


def bin_means(data, rois):
    def value(maps, index, i, j):
        left, top, right, bottom = (np.round(rois[index, 1:]) + [0, 0, 1, 1]) / 2
        maps = maps.reshape(-1, 2, 2, *maps.shape[1:])[:, i // 2, j // 2]
        window = maps[:, whole_pixels(top, bottom - top, i, 4), whole_pixels(left, right - left, j, 4)]
        return window.mean((1, 2)) if window.size else 0

    return each_bin(data, rois, (4, 4), 2, value)


POOL = {"pooled_size": (2, 3), "spatial_scale": 1}
record("ROIPooling", bin_maxima, floats(2, 2, 12, 9), ROIS, attrs=POOL, **DOUBLE)
record("ROIPooling", bin_maxima, floats(2, 2, 12, 9), Given(ROIS), attrs=POOL)
record("_contrib_PSROIPooling", bin_means, floats(2, 8, 5, 6), Given(ROIS),
       attrs={"spatial_scale": 0.5, "output_dim": 2, "pooled_size": 4, "group_size": 2})  # fmt: skip


def moved_bin_means(data, rois, trans=None):
    def value(maps, index, i, j):
        left, top, right, bottom = (np.round(rois[index, 1:]) + [0, 0, 1, 1]) / 2 - 0.5
        means = []
        for kind, own in enumerate(maps.reshape(2, 2, 2, 2, 5, 6)[:, :, i, j]):
            dx, dy = (0, 0) if trans is None else trans[index, 2 * kind : 2 * kind + 2, i, j] * 0.1
            places = [
                (top + (bottom - top) * (dy + (i + a / 2) / 2), left + (right - left) * (dx + (j + b / 2) / 2))
                for a, b in np.ndindex(2, 2)
            ]
            near = [sample(own, y, x) for y, x in places if -0.5 <= y <= 4.5 and -0.5 <= x <= 5.5]
            means.extend(np.mean(near, 0) if near else [0, 0])
        return means

    return each_bin(data, rois, (2, 2), 4, value)


DEFORMED = {"spatial_scale": 0.5, "output_dim": 4, "group_size": 2, "pooled_size": 2, "sample_per_part": 2}
record("_contrib_DeformablePSROIPooling", moved_bin_means, floats(2, 16, 5, 6), Given(ROIS), floats(4, 4, 2, 2),
       attrs=DEFORMED | {"trans_std": 0.1}, batched=(0, 1, 2))  # fmt: skip
record("_contrib_DeformablePSROIPooling", moved_bin_means, floats(2, 16, 5, 6), Given(ROIS),
       attrs=DEFORMED | {"no_trans": True})  # fmt: skip


def deformed_convolution(data, offset, mask, weight, bias=0):
    """With the attributes of CONVOLUTION. Each channel pair is a group, and each channel has its own offsets."""
    result = np.zeros((2, 4, 2, 3))
    offset = offset.reshape(2, 4, 2, 3, 2, 2, 3)
    for image, channel, i, j, row, column in np.ndindex(2, 4, 2, 3, 2, 3):
        y, x = offset[image, channel, i, j, :, row, column] + (row * 2 + i * 2 - 1, column + j)
        plane = data[image, channel, None]
        if mask is None:
            value = sample(plane, y, x) * (0 <= y < 4 and 0 <= x < 5)
        else:
            value = sample(plane, y, x, "grid-constant") * mask[image, channel * 6 + i * 3 + j, row, column]
        filters = slice(channel // 2 * 2, channel // 2 * 2 + 2)
        result[image, filters, row, column] += weight[filters, channel % 2, i, j] * value
    return result + np.reshape(bias, (-1, 1, 1))


CONVOLUTION = {"kernel": (2, 3), "stride": (2, 1), "dilate": (2, 1), "pad": (1, 0), "num_filter": 4, "num_group": 2,
               "num_deformable_group": 4}  # fmt: skip
record("_contrib_DeformableConvolution", lambda x, offset, w, b: deformed_convolution(x, offset, None, w, b),
       floats(2, 4, 4, 5), floats(2, 48, 2, 3), floats(4, 2, 2, 3), floats(4), attrs=CONVOLUTION,
       batched=(0, 1))  # fmt: skip
record("_contrib_ModulatedDeformableConvolution", deformed_convolution, floats(2, 4, 4, 5), floats(2, 48, 2, 3),
       floats(2, 24, 2, 3), floats(4, 2, 2, 3), attrs=CONVOLUTION | {"no_bias": True}, batched=(0, 1, 2))  # fmt: skip


def resized(x, height, width, corners=True):
    ys, xs = (
        np.linspace(0, old - 1, new) if corners else (np.arange(new) + 0.5) * old / new - 0.5
        for old, new in zip(x.shape[2:], (height, width))
    )
    return np.array([[[sample(maps, y, x) for x in xs] for y in ys] for maps in x]).transpose(0, 3, 1, 2)


RESIZE = "_contrib_BilinearResize2D"
record(RESIZE, lambda x: resized(x, 7, 3), floats(2, 2, 4, 5), attrs={"height": 7, "width": 3})
record(RESIZE, lambda x: resized(x, 2, 7, False), floats(2, 2, 4, 5),
       attrs={"scale_height": 0.5, "scale_width": 1.5, "align_corners": False})  # fmt: skip
record(RESIZE, lambda x: resized(x, 8, 9), floats(1, 2, 4, 5),
       attrs={"scale_height": 2, "scale_width": 2, "mode": "odd_scale"})  # fmt: skip
record(RESIZE, lambda x, like: resized(x, 3, 6), floats(1, 2, 4, 5), floats(1, 1, 3, 6), attrs={"mode": "like"})
for mode, size in {"to_even_down": (4, 4), "to_even_up": (4, 6), "to_odd_down": (3, 5), "to_odd_up": (5, 5)}.items():
    record(RESIZE, lambda x, size=size: resized(x, *size), floats(1, 1, 4, 5), attrs={"mode": mode}, order=0)


def window_means(x, rows, columns):
    def mean(i, j):
        return x[:, :, whole_pixels(0, x.shape[2], i, rows), whole_pixels(0, x.shape[3], j, columns)].mean((2, 3))

    return np.array([[mean(i, j) for j in range(columns)] for i in range(rows)]).transpose(2, 3, 0, 1)


for size, grid in (((), (1, 1)), (2, (2, 2)), ((3, 4), (3, 4)), ((5, 1), (5, 1))):
    record("_contrib_AdaptiveAvgPooling2D", lambda x, grid=grid: window_means(x, *grid), floats(2, 2, 4, 6),
           attrs={"output_size": size})  # fmt: skip
