"""This pass recognises convolution and pooling by their structure.

    before: (@ (concatenate shifted-slices) w)
    after:  (transpose (convolve (transpose image) kernel))

funcnet's images have their channels last, and ONNX's have them first. So each of these operations
is put between two transpositions, which then cancel from layer to layer.
"""

import math
from itertools import product

from funcnet.export.exportable import Rewrite, is_product
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import SINGLE, Node, apply, cast, make
from funcnet.symbolic.expression.views import Region, joining_axis, reshape, transpose, whole

_FIRST, _LAST = (0, 3, 1, 2), (0, 2, 3, 1)  # where the channels go


def _channels_first(images: Node) -> Node:
    stack = reshape(images, (math.prod(images.shape[:-3]), *images.shape[-3:]))
    return transpose(stack, _FIRST)


def _channels_last(planes: Node, like: Node) -> Node:
    """Move the channels last. It is always a `transpose` node, for the other rules to find."""
    shape = tuple(planes.shape[axis] for axis in _LAST)
    return reshape(make("transpose", (planes,), _LAST, shape, planes.dtype), like.shape)


def _planes_of(images: Node) -> Node | None:
    """What these images are with their channels first, if they were made from that."""
    x = images.args[0] if images.op == "reshape" else images
    is_turned = x.op == "transpose" and x.params == _LAST and x.shape[1:] == images.shape[-3:]
    return x.args[0] if is_turned else None


def _source(x: Node) -> tuple[Node, Region]:
    return (x.args[0], x.params) if x.op == "slice" else (x, whole(x.shape))


def _unpadded(image: Node) -> tuple[Node, tuple[int, ...]]:
    """The image within a border of zeros, and the border's top, left, bottom and right."""
    if image.op == "assemble" and len(image.args) == 1:
        (*stack, down, across, channels), (height, width) = image.params[0], image.shape[-3:-1]
        is_whole = (*stack, channels) == whole((*image.shape[:-3], image.shape[-1]))
        if is_whole and down.step == across.step == 1:
            return image.args[0], (down[0], across[0], height - down.stop, width - across.stop)
    return image, (0, 0, 0, 0)


def convolution(node: Node) -> Node | None:
    """Recognise shifted slices of a float32 image, side by side, times a matrix."""
    if not is_product(node) or node.dtype != SINGLE:
        return None
    patches, matrix = node.args
    if patches.op != "assemble" or patches.ndim < 3 or matrix.ndim != 2:
        return None
    images, regions = zip(*map(_source, patches.args), strict=True)
    image, (down, across) = images[0], regions[0][-3:-1]
    height, width = (at[0] + 1 for at in regions[-1][-3:-1])
    *stack, tall, wide, channels = whole(image.shape)
    ends = len(tall) - height + 1, len(wide) - width + 1
    expected = (
        (*stack, range(i, i + ends[0], down.step), range(j, j + ends[1], across.step), channels)
        for i, j in product(range(height), range(width))
    )
    is_grid = height * width == len(regions) and regions == tuple(expected)
    is_joined = set(images) == {image} and joining_axis(patches) == patches.ndim - 1
    if not (is_grid and is_joined and min(down.step, across.step) > 0):
        return None
    (image, pads), filters = _unpadded(image), matrix.shape[1]
    kernel = transpose(reshape(matrix, (height, width, len(channels), filters)), (3, 2, 0, 1))
    planes = _channels_first(image)
    shape = (planes.shape[0], filters, *node.shape[-3:-1])
    params = (down.step, across.step), pads
    return _channels_last(make("convolve", (planes, kernel), params, shape, SINGLE), node)


def convolution_bias(node: Node) -> Node | None:
    if node.op != "add":
        return None
    for images, bias in (node.args, node.args[::-1]):
        planes = _planes_of(images)
        is_bare = planes and planes.op == "convolve" and len(planes.args) == 2
        if planes and is_bare and bias.shape == images.shape[-1:]:
            biased = make(planes.op, (*planes.args, bias), planes.params, planes.shape, SINGLE)
            return _channels_last(biased, node)
    return None


def pooling(node: Node) -> Node | None:
    """Recognise the greatest of each block, once height and width are each split in two."""
    if node.op != "reshape" or (peaks := node.args[0]).op != "max" or node.dtype.kind != "f":
        return None
    blocks = peaks.args[0]
    if blocks.ndim < 5 or peaks.params != (blocks.ndim - 4, blocks.ndim - 2):
        return None
    *stack, down, height, across, width, channels = blocks.shape
    image = reshape(blocks, (*stack, down * height, across * width, channels))
    uncut, region = _source(image)
    if region == whole(image.shape) and uncut.shape[:-3] + uncut.shape[-1:] == (*stack, channels):
        has_ragged_edges = (uncut.shape[-3] // height, uncut.shape[-2] // width) == (down, across)
        image = uncut if has_ragged_edges else image
    planes = _channels_first(image)
    shape = (planes.shape[0], channels, down, across)
    sizes = cast(planes if planes.op == "relu" else apply("absolute", planes), SINGLE)
    greatest = make("pool", (planes,), (height, width), shape, node.dtype)
    nans = make("nan_pool", (sizes,), (height, width), shape, SINGLE)
    return _channels_last(greatest + cast(nans, node.dtype), node)


def activation(node: Node) -> Node | None:
    """Move an elementwise operation to before the transposition of the channels."""
    if node.op not in ELEMENTWISE or {x.shape for x in node.args if x.ndim} != {node.shape}:
        return None
    args = [_planes_of(x) if x.ndim else x for x in node.args]
    if len(found := tuple(filter(None, args))) < len(args):
        return None
    shape = next(x.shape for x in found if x.ndim)
    return _channels_last(make(node.op, found, (), shape, node.dtype), node)


def flattening(node: Node) -> Node | None:
    """For a dense layer on flattened images, move the weights and not the images."""
    if not is_product(node) or (flat := node.args[0]).op != "reshape":
        return None
    images, matrix = flat.args[0], node.args[1]
    planes = _planes_of(images)
    if not planes or flat.shape[-1] != math.prod(images.shape[1:]) or matrix.ndim != 2:
        return None
    moved = transpose(reshape(matrix, (*images.shape[1:], matrix.shape[1])), (2, 0, 1, 3))
    args = reshape(planes, flat.shape), reshape(moved, matrix.shape)
    return make(node.op, args, node.params, node.shape, node.dtype)


RULES: tuple[Rewrite, ...] = (convolution, convolution_bias, pooling, activation, flattening)
