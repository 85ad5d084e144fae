"""The inpainting decoder, on pictures whose tokens say exactly where each patch comes from."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from cdad.train.decoder import Decoder, Patches, random_hole
from cdad.train.losses import hole_error, inpainting_loss

SIDE, GRID, WIDTH = 40, 10, 32


def scene(seed):
    """Smooth, so that a placement which is nearly right fills nearly right."""
    coarse = torch.rand(1, 3 + WIDTH, 7, 7, generator=torch.Generator().manual_seed(seed))
    return F.interpolate(coarse, 2 * SIDE, mode="bilinear")


def view(scene, left=20, top=20):
    part = scene[..., top : top + SIDE, left : left + SIDE]
    return Patches(part[:, :3], F.avg_pool2d(part[:, 3:], SIDE // GRID).flatten(2).mT)


def hole_of(seed):
    return random_hole(4, SIDE, np.random.default_rng(seed))[None].float()


def filled(image, hole, conditioning, decoder=None):
    return (decoder or Decoder(WIDTH).eval())(image, hole, conditioning, torch.ones(1, WIDTH))


@given(st.integers(0, 999))
def test_an_image_fills_its_own_hole_whose_pixels_are_never_read(seed):
    image, hole = view(scene(seed)), hole_of(seed)
    assert hole.sum() == SIDE**2 / 4
    torch.testing.assert_close(filled(image, hole, image), image.pixels, atol=1e-3, rtol=0)
    other, blanked = view(scene(seed + 1)), image._replace(pixels=image.pixels * (1 - hole))
    assert torch.equal(filled(image, hole, other), filled(blanked, hole, other))


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_shifted_and_darker_image_is_placed_and_tinted(mirrored):
    whole, hole = scene(0), F.pad(torch.ones(1, 1, 16, 16), (12,) * 4)
    image, moved = view(whole), view(whole.flip(-1) if mirrored else whole, 26, 14)
    moved = moved._replace(pixels=moved.pixels - 0.15)
    assert hole_error(moved.pixels, image.pixels, hole) > 0.15
    assert hole_error(filled(image, hole, moved), image.pixels, hole) < 0.05


def test_eq_4_teaches_it_which_channels_to_match_by():
    def errors(decoder, seed):
        """Most channels lie about the place."""
        image, hole, similar = view(scene(seed)), hole_of(seed), view(scene(seed), 23, 17)
        similar.tokens[..., 8:] = view(scene(seed), 17, 23).tokens[..., 8:]
        fills = [
            filled(image, hole, each, decoder) for each in (image, similar, view(scene(-seed)))
        ]
        return [hole_error(fill, image.pixels, hole) for fill in fills]

    def held_out(decoder):
        return np.mean([errors(decoder.eval(), seed)[1].item() for seed in range(900, 920)])

    decoder = Decoder(WIDTH)
    before, optimiser = held_out(decoder), torch.optim.Adam(decoder.train().parameters(), 0.02)
    for seed in range(1, 150):
        optimiser.zero_grad()
        inpainting_loss(*errors(decoder, seed), torch.ones(1), 0.3).backward()
        optimiser.step()
    assert held_out(decoder) < 0.7 * before
