"""CSV, TSV and their kin. Every cell is read as text, so `0042` never becomes 42."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monolith.data.chunk import CHUNK_BYTES, Chunk, find_columns, folded, may_contain
from monolith.data.formats.layout import STAND_IN, Layout, find_layout
from monolith.data.formats.text import open_text, read_line
from monolith.data.source import Data
from monolith_base.files import Location

_HEAD_LINES = 50


def names(file: Location, data: Data) -> Sequence[str]:
    return _layout_of(file, [], data).names


def read(file: Location, wanted: Sequence[str], data: Data, part: range | None) -> Iterator[Chunk]:
    layout = _layout_of(file, wanted, data)
    columns = find_columns(wanted, layout.names)
    skipped = 0 if part and part.start else layout.lines_before_rows
    with open_text(file, data.encoding, part) as text:
        for _ in range(skipped):
            read_line(text)
        line = skipped + 1
        for block in _blocks(text):
            chunk, line = _parse(block, line, layout, columns)
            yield chunk


def read_together(
    files: Sequence[Location], wanted: Sequence[str], data: Data, max_bytes: int
) -> tuple[Chunk, list[int]] | None:
    """Files that begin alike, as one text, and the number of lines of each."""
    layout, texts, header = _layout_of(files[0], wanted, data), [], ""
    for file in files:
        with open_text(file, data.encoding) as stream:
            first_lines = "".join(read_line(stream) for _ in range(layout.lines_before_rows))
            rows = stream.read(min(CHUNK_BYTES, max_bytes))
            header, max_bytes = header or first_lines, max_bytes - len(rows)
            may_have_header = not header and folded(wanted[0]) in rows.casefold()
            if first_lines != header or may_have_header or rows.count('"') % 2 or stream.read(1):
                return None
        texts.append("\n" * layout.lines_before_rows + rows.removesuffix("\n") + "\n")
    chunk, _ = _parse("".join(texts), 1, layout, find_columns(wanted, layout.names))
    return chunk, [text.count("\n") for text in texts]


def row_test(file: Location, wanted: Sequence[str], data: Data) -> Callable[[bytes, int], bool]:
    """Whether the line at some byte is surely a whole row, and not a header or a piece of a cell
    with line breaks. A cell with such a line in it would be refused as an open quote."""
    layout = _layout_of(file, wanted, data)
    separator, width = re.escape(layout.separator), len(layout.names)
    cell = rf'(?:"(?:[^"]|"")*+"|(?:(?!{separator})[^"\r\n])*+)'
    row = re.compile(rf"{cell}(?:{separator}{cell}){{{width - 1}}}\r?\n")
    with open_text(file, "latin-1") as text:
        # A line's end may have had two bytes.
        header_end = sum(len(read_line(text)) + 1 for _ in range(layout.lines_before_rows))

    def is_row(line: bytes, start: int) -> bool:
        is_whole = row.fullmatch(line.decode(data.encoding, "replace"))
        return bool(width > 1 and start >= header_end and is_whole)

    return is_row


def _layout_of(file: Location, wanted: Sequence[str], data: Data) -> Layout:
    with open_text(file, data.encoding) as text:
        return find_layout(_head(text), wanted, data)


def _head(text: IO[str]) -> list[str]:
    lines: list[str] = []
    while (
        len(lines) < _HEAD_LINES
        and sum(map(len, lines)) < CHUNK_BYTES
        and (line := read_line(text))
    ):
        lines.append(line)
    return lines


def _blocks(text: IO[str]) -> Iterator[str]:
    """Whole lines. A block does not end within quotes, unless they stay open for as long again."""
    while block := text.read(CHUNK_BYTES) + read_line(text):
        parts, extra = [block], 0
        is_open = '"' in block and block.count('"') % 2 == 1
        while is_open and extra < CHUNK_BYTES and (line := read_line(text)):
            parts.append(line)
            extra += len(line)
            is_open ^= line.count('"') % 2 == 1
        block = "".join(parts)
        yield block if block.endswith("\n") else block + "\n"


def _parse(block: str, line: int, layout: Layout, wanted: dict[str, int]) -> tuple[Chunk, int]:
    """The rows of a block that starts at `line`, and the line after it."""
    separator, width = layout.separator, len(layout.names)
    if len(separator.encode()) > 1:
        block, separator = block.replace(separator, STAND_IN), STAND_IN
    misshapen: list[pyarrow.csv.InvalidRow] = []
    cells = _split(block.encode(), separator, width, misshapen)
    if separator == STAND_IN:
        cells = [pc.replace_substring(column, STAND_IN, layout.separator) for column in cells]

    # A record takes one line, and another for each line break between quotes.
    spans = np.ones(len(cells[0]) + len(misshapen), np.int64)
    is_row = np.ones(len(spans), bool)
    for record in misshapen:
        is_row[record.number - 1] = False
        spans[record.number - 1] += record.text.count("\n")
    broken = [column for column in cells if may_contain(column, b"\n")] if '"' in block else []
    for column in broken:
        spans[is_row] += pc.count_substring(column, "\n").to_numpy()
    lines = line + np.cumsum(spans) - spans

    bad = {
        int(lines[record.number - 1]): f"it has {record.actual_columns} cells instead of {width}"
        for record in misshapen
        if record.text.replace(separator, "").strip()
    }
    places = lines[is_row]
    for column in broken:
        for row in _rows_that_swallowed_others(column, layout.separator, width):
            bad[int(places[row])] = "a quote is not closed, and takes in the rows after it"
    columns = {name: cells[c] for name, c in wanted.items()}
    if (blank := _blank_rows(cells)).any():
        columns = {name: column.filter(~blank) for name, column in columns.items()}
        places = places[~blank]
    return Chunk(columns, places, bad=bad), line + int(spans.sum())


def _split(block: bytes, separator: str, width: int, misshapen: list) -> list[pa.Array]:
    def skip(record: pyarrow.csv.InvalidRow) -> str:
        misshapen.append(record)
        return "skip"

    numbered = [str(c) for c in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=numbered
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(numbered, pa.string())
        ),
    )
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _rows_that_swallowed_others(column: pa.Array, separator: str, width: int) -> Iterator[int]:
    """The parser is lenient with quotes, so look for whole rows among a cell's later lines."""
    for row in np.flatnonzero(pc.match_substring(column, "\n").to_numpy(zero_copy_only=False)):
        later_lines = re.findall(r"\n(.+)", column[row].as_py())
        if any(line.count(separator) == width - 1 for line in later_lines):
            yield int(row)


def _blank_rows(cells: list[pa.Array]) -> np.ndarray:
    blank = np.ones(len(cells[0]), bool)
    for column in cells:
        if not blank.any():
            break
        blank &= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() == 0
    return blank
