"""YAML in which what was typed stays text, for each setting to read in its own way."""

import re
from typing import Any

import yaml

from cdad.common.errors import CdadError

_TAG = "tag:yaml.org,2002:"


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
