"""Choose the everyday nouns that cdad suggests as names.

    pip install wordfreq
    python assets/tools/choose_words.py WORDNET_DICT_FOLDER > assets/vocabulary/words.txt

A word qualifies if WordNet 3.0 files it under a physical thing. Words are ranked by how common
they are, times the share of their senses that are physical.
"""

import math
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from wordfreq import zipf_frequency

SINGLE_WORDS = 3000
PHRASES = 500
# WordNet's lexicographer files: animal, artifact, food, natural object, plant.
PHYSICAL = {5, 6, 13, 17, 20}
# Occupations and origins cannot be seen, and most anatomy is not everyday, so people get these.
PEOPLE = "person man woman child baby crowd face hand foot eye ear nose mouth tooth heart skull"
# Kinds of picture name the style and not the content; the rest would make unwelcome names.
UNWANTED = {"representation", "art", "drug", "contraceptive", "chemical", "animal_order"}
RUDE_WORDS = "ass bitch breast brothel butt cock dildo pussy rape tit vibrator"
RUDE_USAGE = {"obscenity", "ethnic_slur", "disparagement"}


@dataclass(frozen=True)
class Synset:
    file: int
    words: list[str]
    parents: list[str]
    usage: list[str]
    gloss: str


def entries(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def read_synsets(folder: Path) -> dict[str, Synset]:
    synsets = {}
    for line in entries(folder / "data.noun"):
        head, gloss = line.split("|", 1)
        fields = head.split()
        synsets[fields[0]] = Synset(
            file=int(fields[1]),
            words=fields[4 : 4 + 2 * int(fields[3], 16) : 2],
            parents=re.findall(r"@ (\d{8})", head),
            usage=re.findall(r";u (\d{8})", head),
            gloss=gloss,
        )
    return synsets


def main(folder: Path) -> None:
    synsets = read_synsets(folder)

    @cache
    def unwanted(key: str) -> bool:
        synset = synsets[key]
        rude = any(RUDE_USAGE & set(synsets[usage].words) for usage in synset.usage)
        return rude or bool(UNWANTED & set(synset.words)) or any(map(unwanted, synset.parents))

    senses: dict[str, list[str]] = defaultdict(list)
    other_senses: Counter[str] = Counter()
    adjective_senses: Counter[str] = Counter()
    for part in ("noun", "verb", "adj", "adv"):
        for line in entries(folder / f"index.{part}"):
            word, _, count, *rest = line.split()
            if part == "noun":
                senses[word] = rest[-int(count) :]
            else:
                other_senses[word] += int(count)
                adjective_senses[word] += int(count) * (part == "adj")

    text = re.findall(r"[a-z]+", " ".join(synset.gloss for synset in synsets.values()))
    pairs = Counter(map("_".join, pairwise(text)))
    singles, phrases = {}, {}
    for word, keys in senses.items():
        if not re.fullmatch(r"[a-z]{3,}(_[a-z]{3,})?", word):
            continue
        mostly_adjective = adjective_senses[word] > len(keys) / 2
        plural = word.endswith("s") and word[:-1] in senses
        if mostly_adjective or plural or word in RUDE_WORDS.split():
            continue
        physical = [k for k in keys if synsets[k].file in PHYSICAL and word in synsets[k].words]
        if not physical or 3 * sum(map(unwanted, physical)) >= len(physical):
            continue
        share = len(physical) / (len(keys) + other_senses[word])
        if "_" not in word:
            first_sense = 0 if keys[0] in physical else -0.5
            # Past this frequency a word is mostly used in some other, abstract way.
            singles[word] = min(zipf_frequency(word, "en"), 4.5) + math.log10(share) + first_sense
        elif synsets[physical[0]].file in (5, 6, 13):
            common = min(zipf_frequency(half, "en") for half in word.split("_"))
            phrases[word] = math.log2(1 + pairs[word]) + common / 2

    chosen = sorted(singles, key=singles.__getitem__, reverse=True)[:SINGLE_WORDS]
    chosen += sorted(phrases, key=phrases.__getitem__, reverse=True)[:PHRASES]
    print("\n".join(sorted({word.replace("_", " ") for word in chosen + PEOPLE.split()})))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
