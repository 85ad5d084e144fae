"""The settings as they are typed in the page, checked before a run is queued."""

import json
import re
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from cdad.common.errors import CdadError
from cdad.common.text_files import as_csv, split_words
from cdad.encode.backbones.weights import ALIASES, CONFIG, fetch, full_name
from cdad.intake.layouts.classes import some
from cdad.project.edits.naming import distinct_names
from cdad.settings import AUTO_STEPS, UNTRAINED, Config, Input, load_config, parse_assignments
from cdad.ui.access import Refusal

Preset = Literal["default", "thorough", "quick", "dino", "paper"]
_PRESETS: dict[Preset, str] = {
    "default": "Default",
    "thorough": "Thorough",
    "quick": "Quick look",
    "dino": "On the paper's backbone",
    "paper": "As in the paper",
}
_LARGEST_SEED = 2**32 - 1
_MOST_WORDS, _LONGEST_PROMPT = 5000, 190


class Settings(BaseModel, json_schema_serialization_defaults_required=True):
    preset: Preset = "default"
    train: Literal["auto", "yes", "no"] = "auto"
    backbone: str = ""
    clusters: str = ""
    seed: str = ""
    classes: str = ""
    prompt: str = ""
    words: str = ""
    extra: str = ""

    @classmethod
    def behind(cls, config: dict[str, Any]) -> "Settings":
        """For a run that was not started from this form, or that did not keep it."""
        departures = {preset: _departures(config, preset) for preset in _PRESETS}
        preset = min(departures, key=lambda name: len(departures[name]))
        own_backbone = config["backbone"] == _preset(preset)["backbone"]
        return cls(
            preset=preset,
            extra="\n".join(departures[preset]),
            backbone="" if own_backbone else config["backbone"],
            clusters=str(config["clusters"] or ""),
            seed=str(config["seed"] or ""),
            classes=as_csv([name] for name in config.get("classes", ())),
            prompt=config.get("prompt", ""),
            words=", ".join(config["words"]),
        )

    def in_words(self) -> list[str]:
        words, classes = split_words(self.words), split_words(self.classes)
        facts = [
            self.preset != "default" and _PRESETS[self.preset],
            {"yes": "told to train", "no": "told not to train"}.get(self.train),
            self.backbone.strip(),
            self.clusters.strip() and f"{self.clusters.strip()} categories asked for",
            self.seed.strip() and f"seed {self.seed.strip()}",
            self.prompt.strip() and f"pictures of {self.prompt.strip()}",
            bool(classes) and f"expecting {some(classes, 3)}",
            bool(words) and f"names from {', '.join(words[:3])}{', …' if len(words) > 3 else ''}",
            *map(str.strip, self.extra.splitlines()),
        ]
        return [fact for fact in facts if isinstance(fact, str) and fact] or ["Default settings"]

    def resolve(self, server: Config, public: bool, images: int | None = None) -> Config:
        """`images` counts the different images to sort, once that is known."""
        backbone = self.backbone.strip()
        if public and (backbone not in (*ALIASES, server.backbone, "") or self.extra.strip()):
            raise _bad("backbone", "Only the listed backbones and presets work on this server.")
        config = server.updated({"input": Input().model_dump()})  # Each zone has its own answers.
        if self.preset != "default":
            machine = server.of_the_machine()
            config = load_config(self.preset, **machine)
        chosen: dict[str, Any] = {
            "backbone": backbone or None,
            "clusters": self._clusters(),
            "seed": self._seed(),
            "words": _names("words", self.words, _MOST_WORDS),
            "classes": _names("classes", self.classes, config.limits.classes),
            "prompt": self.prompt.strip()[:_LONGEST_PROMPT] or None,
        }
        if self.train != "auto":
            steps = {"train.steps": config.train.step_count or AUTO_STEPS}
            chosen |= steps if self.train == "yes" else UNTRAINED
        config = self._with_extra(
            config.updated({key: value for key, value in chosen.items() if value is not None})
        )
        if images is not None and (config.clusters or 0) > images:
            raise _bad(
                "clusters",
                f"{images:,} different image{'' if images == 1 else 's'} cannot make "
                f"{config.clusters:,} categories. Type a smaller number, or leave it empty.",
            )
        is_mute = re.search("dino", config.backbone.rpartition("/")[2], re.IGNORECASE)
        for field, what in (("words", "candidate names"), ("classes", "expected categories")):
            if chosen[field] and is_mute:
                cause = config.backbone if backbone else _PRESETS[self.preset]
                advice = "Choose SigLIP-B as the backbone, or empty this box."
                raise _bad(field, f"{cause} cannot use {what}. {advice}")
        return config

    def check_backbone(self) -> None:
        """Apart from `resolve`, because it may ask the Hub."""
        if (name := self.backbone.strip()) in (*ALIASES, "", "auto"):
            return
        try:
            fetch(full_name(name), CONFIG)
        except (CdadError, OSError, RuntimeError, ValueError) as error:
            raise _bad(
                "backbone",
                f"No backbone was found at {name}. Check the name or the folder and the network, "
                "or choose one from the list.",
            ) from error

    def _clusters(self) -> int | None:
        advice = "Type the number of categories in digits, such as 12, or leave it empty."
        return _whole_number("clusters", self.clusters, range(1, 10**9), advice)

    def _seed(self) -> int | None:
        advice = f"Type the seed as a whole number from 0 to {_LARGEST_SEED:,}, or leave it empty."
        return _whole_number("seed", self.seed, range(_LARGEST_SEED + 1), advice)

    def _with_extra(self, config: Config) -> Config:
        lines = [line.strip() for line in self.extra.splitlines() if line.strip()]
        for line in lines:
            if "=" not in line:
                raise _bad("extra", f"Write “{line}” as KEY=VALUE, as in train.steps=100.")
        try:
            changed = config.updated(parse_assignments(lines))
        except CdadError as error:
            problem = re.sub(r", unable to parse[^.]*", "", str(error)).replace("Input", "It")
            raise _bad("extra", f"{problem} configs/default.yaml lists the settings.") from error
        if changed.input.labels:
            raise _bad("extra", "Add the table to Labelled images, in place of input.labels.")
        return changed


@cache
def _preset(name: Preset) -> dict[str, Any]:
    return load_config(name).model_dump(mode="json")


def _departures(config: dict[str, Any], preset: Preset) -> list[str]:
    """The method's settings that differ from the preset's, as they would be typed."""
    return [
        f"{section}.{key}={json.dumps(config[section][key])}".replace('"', "")
        for section in ("train", "losses", "cluster")
        for key, usual in _preset(preset)[section].items()
        if config[section].get(key, usual) != usual
    ]


def _names(field: str, text: str, most: int) -> list[str] | None:
    try:
        names = split_words(text)
        names = distinct_names(names, "class") if field == "classes" else names
    except CdadError as error:
        raise _bad(field, str(error)) from error
    if len(names) > most:
        raise _bad(field, f"That is {len(names):,} names. Keep at most {most:,}.")
    return names or None


def _whole_number(field: str, text: str, allowed: range, advice: str) -> int | None:
    if not (text := text.strip()):
        return None
    if not (text.isdecimal() and len(text) < 20 and int(text) in allowed):
        raise _bad(field, advice)
    return int(text)


def _bad(field: str, message: str) -> Refusal:
    return Refusal(message, kind="setting", field=field)
