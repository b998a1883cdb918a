"""Reads YAML and JSON as plain values, and records the line of each value.

The reader uses the parser's events instead of `yaml.load`. This lets it notice repeated keys, keep dates as text,
and stop at extreme nesting or alias expansion before that uses much time or memory.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from kube_model.caches import parse_cache
from kube_model.shapes import Path
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.json_reader import MAX_DEPTH, BrokenJson, read_json
from schedlab.inputs.numbers import EXPONENT_NOTATION, fits_in_64_bits, in_scheduler_config, too_large

MAX_ALIASED_VALUES = 5_000_000
#: To find a line in a JSON file, it is read again as YAML. That would be too slow for a larger file.
MAX_LOCATED_JSON_BYTES = 4 * 2**20
TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep. Check for unclosed brackets."

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTANTS: dict[str, Any] = {
    spelling: value
    for words, value in (("true yes on", True), ("false no off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30}|0x[0-9a-fA-F]{1,16}|0o?[0-7]{1,22})")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}\.[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_LONG_DECIMAL = re.compile(r"[-+]?[1-9][0-9_]{18,}")
_NO_KEY = object()
_LAST_COUNTS = "The last value counts, as with kubectl."

#: Maps the id() of each map or list to the line numbers of its keys or indexes.
_Lines = dict[int, dict[str | int, int]]
#: This gets the keys that lead to a map, and says whether the map is part of a Kubernetes object.
IsInManifest = Callable[[Sequence[str]], bool]


def everywhere(keys: Sequence[str]) -> bool:
    return True


def nowhere(keys: Sequence[str]) -> bool:
    return False


class Documents:
    """The documents of one file, without the empty ones."""

    def __init__(self, file: File, trusted: bool = False, manifests: IsInManifest = nowhere) -> None:
        """Parse the file. A `trusted` file comes from a run folder, and may have numbers of any size.

        Inside `manifests`, a key that is given twice gets its last value and a warning, as with kubectl. Anywhere else
        it is an error.
        """
        self.file = file
        self.warnings: list[str] = []
        self._manifests = manifests
        self._located: tuple[list[Any], _Lines] | None = None
        text = file.text()
        try:
            found = read_json(text, trusted) if text.lstrip()[:1] in ("{", "[") else None
        except BrokenJson as error:
            line, problem = error.args
            raise InputError(
                f"{file.name}:{line}: this is not valid JSON ({problem}). Is the file incomplete?"
            ) from None
        if found and found.large_numbers and not trusted:
            digits = found.large_numbers[0]
            line = text.count("\n", 0, text.find(digits)) + 1
            raise InputError(f"{file.name}:{line}: {too_large(digits)}")
        # The YAML reader can say where a key is repeated, but it cannot read several JSON values in a row.
        if found and (len(found.values) > 1 or not found.repeated_keys):
            self.values = found.values
            self.warnings = [f'{file.name}: "{key}" is given twice. {_LAST_COUNTS}' for key in found.repeated_keys]
            return
        reader = _Reader(file.name, trusted=trusted, manifests=manifests)
        self._located = reader.read(text)
        self.values = self._located[0]
        self.warnings = reader.warnings

    def locate(self, path: Path) -> str:
        """Return the `file:line` of `path`, which begins with a document's index.

        If the path does not exist, return the line of its longest prefix that does.
        """
        if self._located is None:
            if len(self.values) > 1 or len(self.file.data) > MAX_LOCATED_JSON_BYTES:
                return self.file.name
            try:
                self._located = _Reader(self.file.name, trusted=True, manifests=self._manifests).read(self.file.text())
            except InputError:
                return self.file.name
        value: Any
        value, lines = self._located
        line = 1
        for step in path:
            if step not in lines.get(id(value), ()):
                break
            line = lines[id(value)][step]
            value = value[step]
        return f"{self.file.name}:{line}"


def read_value(text: str, name: str, keys: Sequence[str] = (), trusted: bool = False) -> Any:
    """Read one YAML value. `keys` lead to the place in an experiment where the value will be put."""
    values = _Reader(name, with_line_numbers=False, outer_keys=keys, trusted=trusted).read(text)[0]
    return values[0] if values else None


@parse_cache
def _parse_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar. Dates and times stay text, as in Kubernetes."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        digits = text.replace("_", "")
        return int(digits, 8) if re.fullmatch(r"[-+]?0[0-7]+", digits) else int(digits, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


@dataclass
class _OpenCollection:
    """A map or list that is being read."""

    value: Any
    anchor: str | None
    line: int
    #: How many values had been read when it began.
    size_before: int
    #: The key whose value comes next.
    key: Any = _NO_KEY
    key_line: int = 0
    depth: int = 1
    #: The maps that were given under `<<`.
    merges: list[Any] = field(default_factory=list)


class _Reader:
    """Builds values from the YAML parser's events. Each instance reads one text."""

    def __init__(
        self,
        name: str,
        *,
        with_line_numbers: bool = True,
        outer_keys: Sequence[str] = (),
        trusted: bool = False,
        manifests: IsInManifest = nowhere,
    ) -> None:
        self.warnings: list[str] = []
        self._name = name
        self._trusted = trusted
        self._manifests = manifests
        self._with_line_numbers = with_line_numbers
        self._outer_keys = outer_keys
        self._lines: _Lines = {}
        #: Keeps merged maps alive, because an id() is unique only while its object exists.
        self._keep_alive: list[Any] = []
        self._stack = [_OpenCollection([], anchor=None, line=1, size_before=0)]
        #: The value, the size and the depth of each anchor.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        #: The number of values so far, with aliases expanded.
        self._size = 0
        self._aliased_size = 0

    def read(self, text: str) -> tuple[list[Any], _Lines]:
        try:
            for event in yaml.parse(text, _LOADER):
                self._on_event(event, event.start_mark.line + 1 if event.start_mark else 0)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text.split("\n")) from None
        except yaml.YAMLError:
            control = re.search(r"[^\t\n\x20-\x7e\x85\xa0-\ufffd\U00010000-\U0010ffff]", text)
            line = text.count("\n", 0, control.start() if control else 0) + 1
            raise self._error(
                line, "this line has a control character. Remove it, or check that this is a text file."
            ) from None
        return self._stack[0].value, self._lines

    def _on_event(self, event: Any, line: int) -> None:
        kind = type(event)
        top = self._stack[-1]
        if kind is yaml.ScalarEvent:
            if "\xa0" in event.value[:1] and not event.style:
                raise self._error(
                    line,
                    "this line is indented with no-break spaces, which often come from a web page. Use plain spaces.",
                )
            is_key = type(top.value) is dict and top.key is _NO_KEY
            as_text = is_key or event.style or (event.tag or "").endswith(("str", "binary"))
            value = event.value if as_text else self._unquoted(event.value, line)
            self._add(value, event.anchor, line, size_before=self._size, depth=0)
        elif kind in (yaml.MappingStartEvent, yaml.SequenceStartEvent):
            self._check_depth(1, line)
            self._stack.append(
                _OpenCollection({} if kind is yaml.MappingStartEvent else [], event.anchor, line, self._size)
            )
        elif kind in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
            self._stack.pop()
            self._merge(top)
            self._add(top.value, top.anchor, top.line, size_before=top.size_before, depth=top.depth)
        elif kind is yaml.AliasEvent:
            self._add_alias(event.anchor, line)

    def _keys(self) -> list[str]:
        """Return the map keys that lead to the value that comes next."""
        return [*self._outer_keys, *(parent.key for parent in self._stack if parent.key is not _NO_KEY)]

    def _unquoted(self, text: str, line: int) -> Any:
        """Return the value of an unquoted scalar. Exponent notation depends on the keys that lead to it."""
        value = _parse_scalar(text)
        if len(text) > 18 and not self._trusted and (type(value) is int or _LONG_DECIMAL.fullmatch(text)):
            if not fits_in_64_bits(str(value).replace("_", "")):
                raise self._error(line, too_large(text))
        elif type(value) is str and EXPONENT_NOTATION.fullmatch(text):
            return in_scheduler_config(text, self._keys())
        return value

    def _add_alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise self._error(line, f"*{anchor} is not defined. Define &{anchor} above it, or put the text in quotes.")
        value, size, depth = self._anchors[anchor]
        self._check_depth(depth, line)
        self._size += size
        self._aliased_size += size
        if self._aliased_size > MAX_ALIASED_VALUES:
            raise self._error(
                line, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values. Use fewer, or nest them less."
            )
        self._add(value, anchor=None, line=line, size_before=0, depth=depth)

    def _add(self, value: Any, anchor: str | None, line: int, size_before: int, depth: int) -> None:
        self._size += 1
        if anchor:
            self._anchors[anchor] = value, self._size - size_before, depth
        top = self._stack[-1]
        top.depth = max(top.depth, depth + 1)
        lines = self._lines.setdefault(id(top.value), {})
        if type(top.value) is list:
            if value is not None or len(self._stack) > 1:
                lines[len(top.value)] = line
                top.value.append(value)
        elif top.key is _NO_KEY:
            self._check_key(value, line, lines)
            top.key, top.key_line = value, line
        else:
            if top.key == "<<":
                sources = value if type(value) is list else [value]
                if self._manifests(self._keys()[:-1]):
                    self._override_by_merge(top, sources)
                else:
                    top.merges += sources
                self._keep_alive.append(value)
            else:
                top.value[top.key] = value
                lines[top.key] = top.key_line
            top.key = _NO_KEY

    def _check_key(self, key: Any, line: int, lines: dict[str | int, int]) -> None:
        if not isinstance(key, str):
            raise self._error(
                line, "a key must be text. If this is a {{ template }}, render it first, as with `helm template`."
            )
        if key not in lines:
            return
        problem = f'"{key}" is given twice, here and on line {lines[key]}.'
        advice = "Put a line with --- between objects." if key in ("apiVersion", "kind") else "Remove one of them."
        if not self._manifests(self._keys()):
            raise self._error(line, f"{problem} {advice}")
        self.warnings.append(f"{self._name}:{line}: {problem} {_LAST_COUNTS} {advice}")

    def _override_by_merge(self, collection: _OpenCollection, sources: list[Any]) -> None:
        """Let a merge replace the keys above it. kubectl does so, although YAML says that a merge only adds keys."""
        maps = [source for source in sources if type(source) is dict]
        collection.merges[:0] = sources
        for key, own in collection.value.items():
            merged = next((source[key] for source in maps if key in source), own)
            if merged != own:
                collection.value[key] = merged
                problem = f'<< gives "{key}" a second value. {_LAST_COUNTS} To keep the first, put << above it.'
                self.warnings.append(f"{self._name}:{collection.key_line}: {problem}")

    def _merge(self, collection: _OpenCollection) -> None:
        for source in collection.merges:
            if type(source) is not dict:
                raise self._error(collection.line, "<< can merge only maps. Give it the alias of a map.")
            for key in source:
                if key not in collection.value:
                    collection.value[key] = source[key]
                    self._lines[id(collection.value)][key] = self._lines[id(source)][key]

    def _check_depth(self, extra_depth: int, line: int) -> None:
        if len(self._stack) + extra_depth > MAX_DEPTH:
            raise self._error(line, TOO_DEEP)

    def _syntax_error(self, error: yaml.MarkedYAMLError, lines: list[str]) -> InputError:
        """Return an error with the most likely line of the mistake, and advice that suits that line."""
        line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        opened = error.context_mark
        unclosed = opened and any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
        if opened and unclosed:
            line = min(opened.line, line)
        if "nesting depth" in (error.problem or ""):
            return self._error(line + 1, TOO_DEEP)
        no_break_line = next(
            (number for number in (line - 1, line) if number >= 0 and re.search(r"^\s*\xa0|:\xa0", lines[number])), None
        )
        if no_break_line is not None:
            line = no_break_line
            advice = "It has no-break spaces, which often come from a web page. Use plain spaces."
        elif lines[line].startswith("```"):
            advice = "Remove the Markdown fence around it."
        elif any(each.lstrip().startswith("//") for each in lines[max(0, line - 2) : line + 1]):
            advice = "Remove the comments that begin with //."
        elif "{{" in lines[line]:
            advice = "If this is a template, render it first, as with `helm template`."
        elif "\t" in re.split(r"[^ \t-]", lines[line])[0]:
            advice = "Indent with spaces, not tabs."
        elif unclosed:
            advice = "Close each bracket and quote that opens here, and put a colon after each key."
        else:
            advice = 'Check the indentation, and put text that contains ": " in quotes.'
        return self._error(line + 1, f"this is not valid YAML ({error.problem}). {advice}")

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._name}:{line}: {message}" if self._with_line_numbers else f"{self._name}: {message}")
