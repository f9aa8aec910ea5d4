"""What the XML of an .xlsx workbook shows and its loader does not: sizes and formulas."""

import io
import posixpath
import string
import zipfile
from xml.etree import ElementTree
from xml.parsers import expat

from quorumcast.data.table import TooLarge, check_bytes
from quorumcast.errors import InvalidData

# A sheet is loaded whole, with its empty cells, at about a hundred bytes each.
MAX_SHEET_CELLS = 5_000_000
# Formatted cells without a value cost no memory, but time.
_MAX_ELEMENTS = 8 * MAX_SHEET_CELLS
_MAX_INDEX_BYTES = 2**23  # The list of sheets is parsed whole, and is never this large.


class Archive:
    """The zip file of a workbook. It refuses one that would unpack to a huge size."""

    def __init__(self, content: bytes) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(content))
        self.parts = {member.filename.lower(): member for member in self.zip.infolist()}
        if "xl/workbook.xml" not in self.parts:
            raise InvalidData("the archive is not an .xlsx workbook: unpack it, or save as .xlsx")
        check_bytes(sum(member.file_size for member in self.zip.infolist()))
        self.shared = _SharedText()
        if "xl/sharedstrings.xml" in self.parts:
            self._scan("xl/sharedstrings.xml", self.shared)

    def formulas_of(self, sheet: str) -> dict[tuple[int, int], str]:
        """Check a sheet's size. Returns its uncalculated formulas by row and column."""
        cells = _CellScanner(self.shared.sizes)
        self._scan(self._path(sheet), cells)
        # Some writers store 0 for every formula, and ask the spreadsheet to calculate on opening.
        unsure = not cells.has_results and any(
            element.get("fullCalcOnLoad") in ("1", "true")
            for element in self._elements("xl/workbook.xml")
        )
        return cells.formulas | (cells.zero_formulas if unsure else {})

    def _path(self, sheet: str) -> str:
        links = self._elements("xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        entry = next(e for e in self._elements("xl/workbook.xml")[::-1] if _names(e, sheet))
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        return posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/").lower()

    def _elements(self, path: str) -> list[ElementTree.Element]:
        with self.zip.open(self.parts[path]) as stream:
            return list(ElementTree.fromstring(stream.read(_MAX_INDEX_BYTES)).iter())

    def _scan(self, path: str, handler: "_SharedText | _CellScanner") -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = handler.start, handler.text
        with self.zip.open(self.parts[path]) as stream:
            parser.ParseFile(stream)
        handler.start("c", {})


def _names(element: ElementTree.Element, sheet: str) -> bool:
    return element.tag.endswith("}sheet") and element.get("name") == sheet


class _SharedText:
    """An XML handler for the size of each shared text, which is copied into many cells."""

    def __init__(self) -> None:
        self.sizes = [0]

    def start(self, tag: str, _: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == "si":
            self.sizes.append(0)
            _check_count(len(self.sizes))

    def text(self, text: str) -> None:
        self.sizes[-1] += len(text)


class _CellScanner:
    """An XML handler for a sheet's cells. They need not state their places.

    formulas: those without a stored value. zero_formulas: those whose stored value is 0.
    has_results: whether any formula has another value.
    """

    def __init__(self, shared: list[int]) -> None:
        self.shared, self.formulas = shared, dict[tuple[int, int], str]()
        self.zero_formulas: dict[tuple[int, int], str] = {}
        self.has_results = False
        self.row = self.column = self.rows = self.columns = self.elements = self.size = 0
        self.tag = self.kind = self.value = ""
        self.formula: str | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.tag = tag = tag.rpartition(":")[2]
        self.elements += 1
        if tag == "c":
            self._end_cell()
            place = attributes.get("r", "")
            letters = place.rstrip(string.digits)
            self.column = _column_number(letters) if letters else self.column + 1
            self.row = int(place[len(letters) :] or self.row)
            self.kind = attributes.get("t", "n")
        elif tag == "row":
            self._end_cell()
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "f":
            self.formula = ""
        if self.elements > _MAX_ELEMENTS:
            _check_count(self.elements)

    def text(self, text: str) -> None:
        if self.tag in ("v", "t"):
            self.value += text.strip()
        elif self.tag == "f":
            self.formula = text.strip() or self.formula

    def _end_cell(self) -> None:
        value, formula = self.value, self.formula
        self.value, self.formula = "", None
        if not value and (formula is None or self.kind == "str"):
            return
        if self.row > self.rows or self.column > self.columns:
            self.rows, self.columns = max(self.rows, self.row), max(self.columns, self.column)
            _check_count(self.rows * self.columns)
        if formula is not None and value in ("", "0"):
            found = self.zero_formulas if value else self.formulas
            found[self.row - 1, self.column - 1] = f"=({formula})"
        elif formula is not None:
            self.has_results = True
        elif self.kind == "s":
            self.size += self.shared[int(value) + 1]
            check_bytes(self.size)


def _check_count(cells: int) -> None:
    if cells > MAX_SHEET_CELLS:
        raise TooLarge(
            f"a sheet spans {cells:,} cells and the limit is {MAX_SHEET_CELLS:,}; "
            "save the table as CSV or Parquet"
        )


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters[:9].upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
