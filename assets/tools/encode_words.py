"""Encode assets/vocabulary/words.txt for the default backbone. Run it after changing the words."""

import torch

from cdad.common.locations import VOCABULARY
from cdad.encode.backbones.text import encode, everyday_nouns, save_vectors

NAME = "google/siglip-base-patch16-224"

if __name__ == "__main__":
    vectors = encode(NAME, everyday_nouns(), torch.device("cpu"))
    save_vectors(VOCABULARY / f"{NAME.replace('/', '--')}.npz", vectors)
