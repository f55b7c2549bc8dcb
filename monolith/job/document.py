"""Reads a job file's YAML, and remembers the line of each key.

Every scalar stays text until the job's schema says what it is. So `0042`, `no` and `1e-3` mean what
they appear to, which YAML's own guesses would not.
"""

import json
from typing import Any

import yaml

from monolith_base.errors import InputError

_MAX_BYTES = 4 << 20
_MAX_NODES = 200_000  # Aliases can make a short file a huge document.
_MAX_DEPTH = 16

Keys = tuple[str | int, ...]


class Document:
    """With no `path`, it starts empty."""

    def __init__(self, path: str = ""):
        self._path = path
        self._places: dict[Keys, str] = {}
        self._nodes = 0
        self.content: Any = self._read(path) if path else {}

    def _read(self, path: str) -> dict[str, Any]:
        try:
            with open(path, encoding="utf-8-sig") as file:  # noqa: PTH123
                text = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except UnicodeError:
            raise InputError(f"{path}: a job file is YAML text, saved as UTF-8") from None
        if len(text) > _MAX_BYTES:
            raise InputError(f"{path}: a job file is at most {_MAX_BYTES >> 20} MiB")
        if not isinstance(content := self._parse(text, (), path), dict):
            raise InputError(
                f"{path}: a job file needs the keys `label` and `features`, or `recommend`"
            )
        return content

    def set(self, assignment: str) -> None:
        """Applies `a.b=value`, where the value is YAML."""
        dotted, is_assignment, text = assignment.partition("=")
        if not is_assignment:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, like train.seed=1")
        *parents, last = keys = dotted.strip().split(".")
        section = self.content
        for depth, key in enumerate(parents, start=1):
            self._places.setdefault(tuple(keys[:depth]), f"--set {dotted}")
            if not isinstance(section.get(key), dict | None):
                raise InputError(f"--set {dotted}: {key} is a value, and has no keys")
            section[key] = section.get(key) or {}
            section = section[key]
        self._places[tuple(keys)] = f"--set {dotted}"
        section[last] = self._parse(text, tuple(keys), f"--set {dotted}")

    def place(self, keys: Keys) -> str:
        """Where the value under `keys`, or the nearest one around it, was written."""
        around = (keys[:depth] for depth in range(len(keys), 0, -1))
        return next((self._places[k] for k in around if k in self._places), self._path)

    def _parse(self, text: str, keys: Keys, place: str) -> Any:
        try:
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "; indent with spaces" if "\\t" in str(error.problem) else ""
            raise InputError(f"{_at(place, line)}: {error.problem}{hint}") from None
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{_at(place, 1)}: this is not YAML, or it nests too deeply") from None
        return root and self._convert(root, keys, place)

    def _convert(self, node: yaml.Node, keys: Keys, place: str) -> Any:
        self._nodes += 1
        if self._nodes > _MAX_NODES or len(keys) > _MAX_DEPTH:
            raise InputError(f"{self._path}: the job is too large or nests too deeply")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*keys, i), place) for i, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            here = _at(place, key.start_mark.line + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{here}: a key must be plain text")
            if key.value in mapping:
                raise InputError(f"{here}: the key {key.value!r} is given twice")
            self._places[*keys, key.value] = here
            mapping[key.value] = self._convert(value, (*keys, key.value), place)
        merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return merged | mapping


def typed(value: Any) -> Any:
    """For arguments that have no schema: text that spells a number or a truth value becomes one."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except (ValueError, TypeError):
        return value


def _at(place: str, line: int) -> str:
    return f"{place}, line {line}" if not place.startswith("--set ") else place
