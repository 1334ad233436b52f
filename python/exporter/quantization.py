"""Rounds a matrix to int8 or int4, block by block, by the method of native/engine/kernels/vector/formats.cc."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

BLOCKS = {"int8": 64, "int4": 32}
MIN_BLOCK = 8
# A scale is at least this, so that its reciprocal is finite.
MIN_SCALE = 2.0**-120
REFITS = 4
# A piece of this many numbers stays in the processor's cache through all the steps.
PIECE_NUMBERS = 256 << 10


@dataclass
class Quantized:
    """Each part has the axes row, block and position. With `zeros`, a byte of `codes` holds two codes."""

    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None


def as_stored(header: Tensor) -> Tensor:
    return header.bfloat16().float()


def to_int8(blocks: Tensor) -> list[Tensor]:
    """Replaces the blocks by what their codes stand for, as `to_int4` does."""
    scales = as_stored((blocks.abs().amax(2, keepdim=True) / 127).clamp(min=MIN_SCALE))
    codes = (blocks / scales).round_().clamp_(-128, 127)
    blocks.copy_(codes * scales)
    return [codes.to(torch.int8), scales.bfloat16()]


def to_int4(blocks: Tensor) -> list[Tensor]:
    """The codes first span the block's range. Then the scale and zero are refitted to them by least squares."""
    lowest, highest = blocks.amin(2, keepdim=True).clamp(max=0), blocks.amax(2, keepdim=True).clamp(min=0)
    scales = as_stored(((highest - lowest) / 15).clamp(min=MIN_SCALE))
    zeros = as_stored(-lowest / scales)
    mean = blocks.mean(2, keepdim=True)
    codes = (blocks / scales + zeros).round_().clamp_(0, 15)
    for _ in range(REFITS):
        mean_code = codes.mean(2, keepdim=True)
        centred = codes - mean_code
        slope = (centred * blocks).sum(2, keepdim=True) / centred.square().sum(2, keepdim=True)
        fits = slope.isfinite() & (slope > MIN_SCALE)
        scales = torch.where(fits, as_stored(slope), scales)
        zeros = torch.where(fits, as_stored(mean_code - mean / scales), zeros)
        codes = (blocks / scales + zeros).round_().clamp_(0, 15)
    blocks.copy_((codes - zeros) * scales)
    low, high = codes.to(torch.uint8).chunk(2, 2)
    return [low | high << 4, scales.bfloat16(), zeros.bfloat16()]


def quantize(matrix: Tensor, kind: str) -> Quantized:
    """Rounds the matrix in place too. A row that does not split into blocks is one block, in int8."""
    depth = matrix.shape[1]
    block = math.gcd(BLOCKS[kind], depth)
    # With blocks of under 16, the scales and zeros would take all that four bits save.
    if kind == "int4" and block < 2 * MIN_BLOCK:
        return quantize(matrix, "int8")
    blocks = matrix.unflatten(1, (-1, block if block >= MIN_BLOCK else depth))
    pieces = map(to_int4 if kind == "int4" else to_int8, blocks.split(max(PIECE_NUMBERS // depth, 1)))
    return Quantized(*(torch.cat(part).contiguous() for part in zip(*pieces)))
