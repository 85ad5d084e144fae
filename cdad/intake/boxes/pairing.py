"""Which image a file's boxes are in. Cameras reuse their files' names, so the folders decide."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cdad.common.errors import CdadError
from cdad.intake.boxes.marked import Marked
from cdad.intake.containers.entries import without_archive_ending
from cdad.intake.layouts.classes import clean_name
from cdad.intake.layouts.finder import Finder, path_in
from cdad.intake.layouts.splits import is_only_a_holder
from cdad.intake.pixels.formats import IMAGE_ENDINGS

# Folders that any camera, tool or set has, and that so tell no two images apart.
_HOLDER = re.compile(
    r"(jpeg)?images?|imgs?|photos?|pictures?|videos?|data|labels?|annotations?|anns?"
    r"|xmls?|txts?|jsons?|dcim|\.\.?|\w:|"
)
_UPLOADS = re.compile(r"^/data/upload/\d+/")  # Label Studio's, for each of its projects.
_OF_A_CARD = re.compile(r"\d{3}[a-z_]{4}\w")


@dataclass(frozen=True)
class _Claim:
    file: str
    marked: Marked
    image: str
    shared: int  # How many of the innermost folders are the same.
    fit: tuple[bool, int, bool, bool]  # The best counts.
    goes_on: bool  # Whether it names a further folder, which is not the image's.


class Pairing:
    def __init__(self, images: list[str], place: str) -> None:
        """`place` is the name of the input, which a path from elsewhere may hold."""
        self._images, self.finder = images, Finder(images)
        self._root = _folders(f"{without_archive_ending(place)}/")[-1:]

    def namesakes(self, file: str) -> list[str]:
        """The images that a file is named after, as 1.txt and 1.jpg.json are after 1.jpg."""
        return self._by_stem.get(stem_of(file), [])

    def pair(self, marks: Sequence[tuple[str, Marked]]) -> tuple[dict[str, Marked], list[str]]:
        """(by image, the marks that count; the names that fit none). Each comes with its file."""
        claims = [claim for file, marked in marks if (claim := self._claim(file, marked))]
        most: dict[str, int] = defaultdict(int)
        for claim in claims:
            folder = posixpath.dirname(claim.image)
            most[folder] = max(most[folder], claim.shared)
        # Where paths name an image's own folder, those that name another are of other images.
        claims = [
            c for c in claims if not (c.goes_on and c.shared < most[posixpath.dirname(c.image)])
        ]
        best: dict[str, _Claim] = {}
        for claim in sorted(claims, key=lambda claim: claim.fit, reverse=True):
            first = best.setdefault(claim.image, claim)
            names = first.marked.image or first.file, claim.marked.image or claim.file
            is_a_tie = first.fit == claim.fit and first.goes_on and claim.goes_on
            if (
                is_a_tie
                and _folders(names[0]) != _folders(names[1])
                and claim.marked != first.marked
            ):
                raise CdadError(
                    f"The boxes of {claim.image} could be those of {names[0]} or {names[1]} "
                    f"({claim.file}). Put the images in folders that are named as they are there."
                )
        used = {id(c.marked) for c in claims if c.fit == best[c.image].fit or not c.goes_on}
        strays = [m.image or file for file, m in marks if m.boxes and id(m) not in used]
        return {image: claim.marked for image, claim in best.items()}, strays

    def _claim(self, file: str, marked: Marked) -> _Claim | None:
        home, named = posixpath.join(posixpath.dirname(file), ""), marked.image
        if named is None and not self.namesakes(file):
            named = marked.or_else
        if named is None:
            fitting = self._by_place.get((*_folders(file), stem_of(file))) or self.namesakes(file)
        else:
            fitting = self.finder.find(named, home) or self.finder.find(named, home, True)
        claims = [c for image in fitting if (c := self._weighed(file, marked, named or "", image))]
        if len(claims) > 1:  # As train2017/ with instances_train2017.json.
            words = set(re.split(r"[\W_]+", file.casefold()))
            scores = [(c.fit, len(words & set(c.image.casefold().split("/")))) for c in claims]
            claims = [c for c, score in zip(claims, scores, strict=True) if score == max(scores)]
        return claims[0] if len(claims) == 1 else None

    def _weighed(self, file: str, marked: Marked, named: str, image: str) -> _Claim | None:
        """None if the folders show that another image of that name is meant."""
        named = _UPLOADS.sub("", path_in(named)).replace("\\", "/")
        ours, said, home = _folders(image), _folders(named), _folders(file)
        is_literal = f"/{image}".endswith(f"/{named}") or named.endswith(f"/{image}")
        if ours == [*home, *said]:
            return _Claim(
                file, marked, image, len(ours), (True, len(ours), True, is_literal), False
            )
        if not said and home and tuple(home) in self._homes and ours[: len(home)] != home:
            return None  # The file lies among other images.
        if home != ours and len({_own_name(said), _own_name(ours)} - {None}) > 1:
            return None
        theirs = said or home
        shared = len(posixpath.commonprefix([[*self._root, *ours][::-1], theirs[::-1]]))
        goes_on = len(theirs) > shared
        fit = ours == said, shared, not goes_on, is_literal
        return _Claim(file, marked, image, shared, fit, goes_on)

    @cached_property
    def _homes(self) -> set[tuple[str, ...]]:
        return {place[:-1] for place in self._by_place}

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in self._images:
            found[stem_of(image)].append(image)
        return dict(found)

    @cached_property
    def _by_place(self) -> dict[tuple[str, ...], list[str]]:
        """The same for images/val/1.jpg and labels/val/1.txt."""
        found = defaultdict(list)
        for image in self._images:
            found[*_folders(image), stem_of(image)].append(image)
        return dict(found)


def stem_of(path: str) -> str:
    stem = clean_name(posixpath.splitext(posixpath.basename(path))[0]).casefold()
    return posixpath.splitext(stem)[0] if stem.endswith(IMAGE_ENDINGS) else stem


def _folders(path: str) -> list[str]:
    names = re.split(r"[/\\]", clean_name(path).casefold())[:-1]
    return [name for name in names if not _HOLDER.fullmatch(name)]


def _own_name(folders: list[str]) -> str | None:
    """The innermost that may be a camera's or a site's."""
    names = (n for n in reversed(folders) if not (_OF_A_CARD.fullmatch(n) or is_only_a_holder(n)))
    return next(names, None)
