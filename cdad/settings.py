"""Validated, frozen settings, and their YAML files. configs/default.yaml has their meanings."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from cdad.common.errors import CdadError
from cdad.common.locations import CONFIGS, absolute

_TAG = "tag:yaml.org,2002:"
PRESETS = ("default", "thorough", "quick", "dino", "paper")
GPU_PRESET = "thorough"  # For someone who names none, and has a CUDA GPU.
AUTO = "auto"
# The primary and the auxiliary backbone of `backbone: auto`, and their names in a sentence.
CANDIDATES = {"siglip-base": "SigLIP-B", "dinov2-small": "DINOv2-S"}
UNTRAINED = {"train.warmup_steps": 0, "train.steps": 0}
# Left to itself, a run would not train on so few images. Naming the changes spares trying them.
_DEMO = {"steps": 60, "epoch_steps": 20, "view_share": 1, "changes": ["turn", "hue"]}
VETTED_IMAGES = 24
AUTO_STEPS = 100
_FEWEST_FAST = 500  # Fewer would not repay the trial that comes first.
Share = Annotated[float, Field(ge=0, le=1)]
Frames = Literal["none", "changes", "all"]
BOXED_SIDES = ("none", "source", "target")
Change = Literal["background", "crop", "warp", "flip", "turn", "light", "colour", "hue", "lines"]
ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


class _Loader(yaml.SafeLoader):
    """YAML's own guesses make 010 eight, 12:30 a number, `no` false and 2024-01-15 a date."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise CdadError(f"sets {name} twice, on lines {lines[name]} and {line}")
            lines[name] = line
        return super().construct_mapping(node, deep)


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
    "int": r"0x[0-9a-fA-F]+",
    "float": r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str | bytes, what: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except CdadError as error:
        raise CdadError(f"{what} {error}. Put them together.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise CdadError(f"{what} is not valid YAML: {' '.join(str(error).split())}") from error


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Input(_Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: str | None = None
    labels_from: Literal["folders", "table", "names"] | None = None
    class_depth: Annotated[int, Field(ge=1, le=32)] = 1
    file_column: str | None = None
    label_column: str | None = None
    no_label: Literal["all", "plain", "none"] | None = None
    spellings: Literal["joined", "apart"] | None = None
    text_encoding: str | None = None
    zip_encoding: str | None = None
    boxes: str | None = None  # One of BOXED_SIDES, or the place of the target's.
    frames: Frames | None = None

    def has_boxes(self, side: str) -> bool:
        return self.boxes not in BOXED_SIDES or self.boxes == side

    @property
    def box_file(self) -> Path | None:
        return None if self.boxes is None or self.boxes in BOXED_SIDES else Path(self.boxes)

    @field_validator("boxes", mode="before")
    @classmethod
    def _a_side_or_a_place(cls, value: Any) -> Any:
        return value if value in BOXED_SIDES else cls._from_anywhere(value)

    @field_validator("labels", mode="before")
    @classmethod
    def _from_anywhere(cls, path: Any) -> Any:
        return str(absolute(path)) if isinstance(path, str | os.PathLike) else path

    @field_validator("text_encoding", "zip_encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError as error:
            raise ValueError("Name an encoding, such as cp1252, cp866, cp932 or gbk") from error
        return name


class Train(_Section):
    objective: Literal["cdad", "gcd", "simgcd"] = "cdad"
    warmup_steps: NonNegativeInt
    steps: NonNegativeInt | Literal["auto"]
    epoch_steps: PositiveInt
    batch_size: Annotated[int, Field(ge=4)]
    learning_rate: PositiveFloat
    head_learning_rate: PositiveFloat
    max_images: Annotated[int, Field(ge=16)]
    source_share: Annotated[float, Field(gt=0, le=0.5)]
    optimiser: Literal["adam", "sgd"]
    tail_blocks: PositiveInt
    adapter_rank: NonNegativeInt
    view_share: Annotated[float, Field(ge=0, le=100)]
    max_views: NonNegativeInt
    changes: Literal["auto"] | tuple[Change, ...]
    token_share: Annotated[float, Field(gt=0, le=1)]
    centre_domains: bool
    whiten: bool
    guard: bool

    @property
    def step_count(self) -> int:
        """After the warm-up, if it trains."""
        return AUTO_STEPS if self.steps == "auto" else self.steps

    @property
    def may_train(self) -> bool:
        return bool(self.warmup_steps or self.steps)

    @property
    def may_skip(self) -> bool:
        return self.steps == "auto" and not self.warmup_steps

    def view_count(self, images: int) -> int:
        """For a sample of that many images. Each costs a pass of the frozen blocks."""
        return min(round(images * self.view_share), self.max_views) if self.steps else 0

    def vetting_count(self, labelled: int, images: int) -> int:
        """The passes that it takes to try every change."""
        asked = self.changes == "auto" and self.view_count(images) > 0
        return min(labelled, VETTED_IMAGES) * (1 + len(get_args(Change))) if asked else 0


class Losses(_Section):
    temperature: PositiveFloat
    alignment: NonNegativeFloat
    alignment_kind: Literal["entropy", "dann", "osda"] = "entropy"
    alignment_direction: Literal["equation", "reversed", "selective"]
    source_contrast: NonNegativeFloat
    source_temperature: PositiveFloat
    target_contrast: NonNegativeFloat
    mining: Literal["memory", "batch"]
    negatives: PositiveInt
    profile_over: Literal["known", "discovered"]
    self_training: NonNegativeFloat
    inpainting: NonNegativeFloat
    hinge: NonNegativeFloat
    hinge_margin: NonNegativeFloat
    masked_cells: Annotated[int, Field(ge=1, le=15)]
    dbscan_radius: PositiveFloat | Literal["auto"]


class Cluster(_Section):
    method: Literal["graph", "semi_supervised", "seeded", "kmeans", "classifier"] = "graph"
    estimate: Literal["auto", "brent", "elbow"] = "auto"
    pin_threshold: Share = 0.9
    use_vocabulary: bool
    all_present: bool
    subjects: Literal["auto", "always", "never"]


class Limits(_Section):
    pixels: PositiveInt
    file_megabytes: PositiveFloat
    files: PositiveInt
    total_megabytes: PositiveFloat
    unpacked_megabytes: PositiveFloat
    nesting: PositiveInt
    classes: PositiveInt
    frames: PositiveInt
    video_minutes: PositiveFloat
    queued_jobs: PositiveInt
    jobs_per_visitor: PositiveInt
    keep_hours: PositiveFloat | None
    cache_gigabytes: NonNegativeFloat


class Config(_Section):
    backbone: Annotated[str, Field(min_length=1)]
    clusters: PositiveInt | None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    exact: bool
    classes: Annotated[tuple[str, ...], Field(max_length=5000)]
    prompt: Annotated[str, Field(max_length=200)]
    words: Annotated[tuple[str, ...], Field(max_length=5000)]
    input: Input
    train: Train
    losses: Losses
    cluster: Cluster
    limits: Limits

    @field_validator("prompt")
    @classmethod
    def _with_a_place_for_the_name(cls, prompt: str) -> str:
        prompt = re.sub(r"\{[^{}]*\}", "{}", " ".join(prompt.split()))
        return f"{prompt.rstrip(':')}: {{}}" if prompt and "{}" not in prompt else prompt

    @model_validator(mode="after")
    def _has_its_classifier(self) -> "Config":
        if self.cluster.method == "classifier" and self.train.objective != "simgcd":
            raise ValueError("cluster.method=classifier needs train.objective=simgcd")
        return self

    @property
    def primary(self) -> str:
        """The backbone that embeds first, and trains."""
        return next(iter(CANDIDATES)) if self.backbone == AUTO else self.backbone

    @property
    def is_baseline(self) -> bool:
        """Whether it names a method that is there only for comparison, which `research` has."""
        chosen = self.train.objective, self.losses.alignment_kind, self.cluster.method
        return (*chosen, self.cluster.estimate) != ("cdad", "entropy", "graph", "auto")

    def allows_fast_pass(self, beyond_sample: int) -> bool:
        """Whether a CPU tries to spare that many images a full pass."""
        return not self.exact and self.cluster.method == "graph" and beyond_sample >= _FEWEST_FAST

    def demo_changes(self) -> dict[str, Any]:
        """What makes the demo train, unless these settings say whether to."""
        return {f"train.{key}": value for key, value in _DEMO.items() if self.train.may_skip}

    def of_the_machine(self) -> dict[str, Any]:
        """The settings that a server keeps, whichever preset is chosen."""
        return self.model_dump(include={"limits", "device", "precision"})

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        return _validate(_merge(self.model_dump(), changes))


def load_config(source: ConfigSource = "default", **chosen: Any) -> Config:
    """Lay a preset, YAML file or mapping over the default, then each `chosen` that is not None."""
    values = _merge(read_layer("default"), layer_of(source))
    return _validate(_merge(values, {k: v for k, v in chosen.items() if v is not None}))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read the command line's KEY=VALUE pairs."""
    changes = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise CdadError(f"--set takes KEY=VALUE, as in train.steps=100, not {assignment!r}.")
        changes[key.strip()] = parse_yaml(value, f"The value of {key}")
    return changes


def layer_of(source: ConfigSource) -> dict[str, Any]:
    return dict(source) if isinstance(source, Mapping) else read_layer(source)


def read_layer(source: str | os.PathLike[str]) -> dict[str, Any]:
    path = CONFIGS / f"{source}.yaml" if source in PRESETS else Path(source).expanduser()
    if not path.is_file():
        raise CdadError(f"{source} is neither a preset ({', '.join(PRESETS)}) nor a file.")
    values = parse_yaml(path.read_bytes(), str(source)) or {}
    if not isinstance(values, dict):
        raise CdadError(f"{source} must hold settings as `key: value` lines.")
    keys = Counter(_dotted_keys(values))
    if repeated := [key for key, count in keys.items() if count > 1]:
        raise CdadError(f"{source} sets {repeated[0]} twice. Keep one of them.")
    return values


def _dotted_keys(values: Mapping[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = str(dotted).partition(".")
        value = {rest: value} if rest else value
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged


def _validate(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:2]))
        if not key:
            raise CdadError(f"{problem['ctx']['error']}.") from error
        if problem["type"] == "extra_forbidden":
            raise CdadError(f"There is no setting called {key}.") from error
        given, why = problem["input"], problem["msg"].removeprefix("Value error, ")
        shown = str(given) if isinstance(given, date) else repr(given)
        raise CdadError(f"{key} cannot be {shown:.60}. {why}.") from error
