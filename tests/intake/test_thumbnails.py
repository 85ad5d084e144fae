import io

import imagecodecs
import pytest
from helpers import encoded
from PIL import Image

from cdad.intake.pixels.decode import decode, thumbnail


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("profile", [None, imagecodecs.cms_profile("adobergb")])
def test_a_thumbnail_knows_the_size_of_its_original(format, profile):
    data = encoded(Image.new("RGB", (1600, 1200), "olive"), format, icc_profile=profile)
    small = Image.open(io.BytesIO(thumbnail(decode(data, 10**7))))
    assert (small.size, small.info["comment"]) == ((224, 168), b"1600x1200")
