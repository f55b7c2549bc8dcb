"""Text with a label and sparse features on each line: libsvm, libffm and Vowpal Wabbit.

                                    columns, beside `label`
    1 qid:3 7:1 9:0.5               qid, features, features_values
    1 0:7:1 1:9:0.5                 field0, field0_values, field1, field1_values
    1 2 'tag|user ann |item 7:0.5   importance, user, user_values, item, item_values

A group's first column lists its ids as text, and the second their values.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monolith.data.chunk import CHUNK_BYTES, Chunk, EmptyFile, find_columns, folded, shown
from monolith.data.formats.text import open_text, read_line
from monolith.data.numbers import matches, to_numbers
from monolith.data.source import Data
from monolith_base.errors import InputError
from monolith_base.files import Location

VALUES = "_values"
_UNNAMED = "features"
_MAX_GROUPS = 2000
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
# The start of a line that no delimited file has.
_SIGNS = {
    "vw": re.compile(rf"(({_NUMBER} +){{1,3}}('?\w+ ?)?)?\|([^\s,;|]+ +[^\s|]| [^|]+(\|\S|$))"),
    "libffm": re.compile(rf"{_NUMBER}[ \t]+\d+:\d+:{_NUMBER}([ \t]+\d+:|\s*$)"),
    "libsvm": re.compile(rf"{_NUMBER}[ \t]+(qid|\d+):{_NUMBER}([ \t]+\d+:|\s*$|\s+#)"),
}


def recognize(line: str) -> str | None:
    return next((kind for kind, sign in _SIGNS.items() if sign.match(line[:1000].strip())), None)


@dataclasses.dataclass
class _Parsed:
    """A block's single-valued columns, and its features as parallel arrays."""

    lines: np.ndarray
    scalars: dict[str, pa.Array]
    rows: np.ndarray
    groups: pa.DictionaryArray
    ids: pa.Array
    values: np.ndarray
    bad: dict[int, str]

    def names(self) -> list[str]:
        groups = self.groups.dictionary.to_pylist()
        return [*self.scalars, *(group + suffix for group in groups for suffix in ("", VALUES))]

    def column(self, name: str) -> pa.Array:
        if name in self.scalars:
            return self.scalars[name]
        known = self.groups.dictionary.to_pylist()
        group = name if name in known else name.removesuffix(VALUES)
        is_own = self.groups.indices.to_numpy() == (known.index(group) if group in known else -1)
        bounds = np.searchsorted(self.rows[is_own], np.arange(len(self.lines) + 1))
        cells = self.ids.filter(is_own) if name == group else pa.array(self.values[is_own])
        return pa.LargeListArray.from_arrays(bounds, cells)


def names(file: Location, data: Data, wanted: Sequence[str] = ()) -> Sequence[str]:
    """A group may be absent from most lines, so this reads on until it has met all the `wanted`."""
    found: dict[str, None] = {}
    for block in _blocks(file, data):
        found |= dict.fromkeys(block.names())
        if len(found) > 2 * _MAX_GROUPS:
            raise InputError(f"it has over {_MAX_GROUPS:,} fields or namespaces")
        if found and set(map(folded, wanted)) <= set(map(folded, found)):
            break
    if not found:
        raise EmptyFile
    return list(found)


def read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]:
    present = names(file, data, wanted)
    sources = {name: present[c] for name, c in find_columns(wanted, present).items()}
    for block in _blocks(file, data, part):
        columns = {name: block.column(source) for name, source in sources.items()}
        yield Chunk(columns, block.lines, bad=block.bad)


def _blocks(file: Location, data: Data, part: range | None = None) -> Iterator[_Parsed]:
    parse = _parse_vw if data.format == "vw" else _parse_svm
    with open_text(file, data.encoding, part) as text:
        first = 1
        while block := text.read(CHUNK_BYTES) + read_line(text):
            lines = pa.array(block.removesuffix("\n").split("\n"), pa.string())
            is_used = ~matches(lines, r"^\s*(#|$)")
            if is_used.any():
                yield parse(lines.filter(is_used), first + np.flatnonzero(is_used), data)
            first += len(lines)


def _parse_svm(lines: pa.Array, numbers: np.ndarray, data: Data) -> _Parsed:
    tokens, rows = _tokens(pc.replace_substring_regex(lines, "#.*", ""))
    is_label = (np.diff(rows, prepend=-1) > 0) & ~matches(tokens, ":")
    is_query = matches(tokens, "^qid:.")
    scalars = {
        "label": _by_row(tokens, rows, is_label, len(lines)),
        "qid": pc.utf8_slice_codeunits(_by_row(tokens, rows, is_query, len(lines)), 4),
    }
    is_feature = ~(is_label | is_query)
    tokens, rows = tokens.filter(is_feature), rows[is_feature]
    has_fields = data.format == "libffm"
    field = r"(?P<field>[^:]+):" if has_fields else "(?P<field>)"
    fields, ids, values = pc.extract_regex(tokens, rf"^{field}(?P<i>[^:]+):(?P<v>[^:]+)$").flatten()
    values = to_numbers(values)
    bad = _faults(
        tokens, numbers[rows], values, "field:index:value" if has_fields else "index:value"
    )
    groups = pc.binary_join_element_wise("field" if has_fields else _UNNAMED, fields, "")
    is_good = np.isfinite(values)
    groups, ids = groups.filter(is_good).dictionary_encode(), ids.filter(is_good)
    return _Parsed(numbers, scalars, rows[is_good], groups, ids, values[is_good], bad)


def _parse_vw(lines: pa.Array, numbers: np.ndarray, data: Data) -> _Parsed:
    heads, bodies = pc.extract_regex(lines, r"(?s)^(?P<head>[^|]*)(?P<body>.*)$").flatten()
    # A tag touches the first bar, or starts with a quote. A lone number there is the label.
    is_lone = pa.array(matches(heads, rf"^\s*{_NUMBER}$"))
    heads = pc.if_else(is_lone, heads, pc.replace_substring_regex(heads, r"\S+$|'\S*", ""))
    words, rows = _tokens(heads)
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    label, importance = (_by_row(words, rows, places == n, len(lines)) for n in (0, 1))
    bad = dict.fromkeys(numbers[rows[places > 1]].tolist(), "a base or a third number is not read")
    bad |= dict.fromkeys(numbers[~matches(bodies, r"\|")].tolist(), "it has no | before features")

    tokens, rows = _tokens(pc.replace_substring(bodies, "|", " |"))
    ids, values = pc.extract_regex(tokens, r"(?s)^(?P<i>[^:]*)(?P<v>.*)$").flatten()
    has_value = matches(values, ":")
    values = np.where(has_value, to_numbers(pc.utf8_slice_codeunits(values, 1)), 1.0)
    bad |= _faults(tokens, numbers[rows], values, "name or name:value")
    values = np.where(np.isfinite(values), values, 0)
    is_bar = matches(tokens, r"^\|")
    bars = pc.replace_substring_regex(ids.filter(is_bar), r"^\|$", f"|{_UNNAMED}")
    bars = pc.replace_substring_regex(bars, r"^\|(label|importance)$", r"|\1_features")
    namespaces, own = pc.utf8_slice_codeunits(bars, 1), (np.cumsum(is_bar) - 1)[~is_bar]
    scalars = {"label": label, "importance": importance.fill_null("1")}
    with np.errstate(over="ignore"):
        scaled = values[~is_bar] * values[is_bar][own]
    groups = namespaces.dictionary_encode().take(own)
    return _Parsed(numbers, scalars, rows[~is_bar], groups, ids.filter(~is_bar), scaled, bad)


def _tokens(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All words, and the row of each."""
    words = pc.ascii_split_whitespace(texts)
    tokens, rows = words.flatten(), pc.list_parent_indices(words).to_numpy()
    is_word = pc.binary_length(tokens).to_numpy() > 0
    return tokens.filter(is_word), rows[is_word]


def _by_row(tokens: pa.Array, rows: np.ndarray, is_chosen: np.ndarray, count: int) -> pa.Array:
    """Each row's chosen token, or null."""
    places = np.full(count, -1)
    places[rows[is_chosen]] = np.flatnonzero(is_chosen)
    return tokens.take(pa.array(places, mask=places < 0))


def _faults(tokens: pa.Array, lines: np.ndarray, values: np.ndarray, form: str) -> dict[int, str]:
    wrong = np.flatnonzero(~np.isfinite(values))
    firsts = wrong[np.diff(lines[wrong], prepend=0) > 0]
    return {int(lines[n]): f"{shown(tokens[n].as_py())} is not {form}" for n in firsts}
