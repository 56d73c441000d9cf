"""This module takes a PDF's lines and outline from PDFium, and says why when there is nothing to take."""

import math
import re
import statistics
from collections.abc import Iterator
from contextlib import closing
from ctypes import c_double, c_int
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from proxy.cli.readers.contents import MOST_FILE_BYTES, MOST_TEXT_BYTES, Contents, sections_of
from proxy.cli.readers.layout import HYPHEN, PAGE_HEIGHT, Bookmark, Line, blocks_of, letters, without_running_lines
from proxy.cli.tables import read_bytes
from proxy.errors import StartupError

MOST_PAGES = 5_000

_LINE = re.compile(rf"[^\s{HYPHEN}](?:[^\r\n{HYPHEN}]*[^\s{HYPHEN}])?{HYPHEN}?")
_UNPRINTABLE = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ufffe\uffff]")
_RIGHT_TO_LEFT_WORD = re.compile("[\u05d0-\u05ea\u0621-\u065f\u066e-\u06d3]{2,}")


def read(file: Path) -> Contents:
    try:
        with closing(pdfium.PdfDocument(read_bytes(file, MOST_FILE_BYTES))) as pdf:
            return _contents(file, pdf)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise StartupError(f"{file} is encrypted; save a copy that opens without a password") from error
        raise StartupError(f"{file} is damaged, or is not a PDF") from error


def _contents(file: Path, pdf: pdfium.PdfDocument) -> Contents:
    if len(pdf) > MOST_PAGES:
        raise StartupError(f"{file} has over {MOST_PAGES:,} pages; split it")
    lines: list[Line] = []
    with_pictures, characters = set(), 0
    for number in range(1, len(pdf) + 1):
        with closing(pdf[number - 1]) as page:
            text = _upright_text(page)
            if (characters := characters + text.count_chars()) > MOST_TEXT_BYTES:
                raise StartupError(f"{file} has over {MOST_TEXT_BYTES >> 20} MiB of text; split it")
            lines += _lines(text, number)
            if any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                with_pictures.add(number)
    if not (lines := without_running_lines(lines, len(pdf))):
        cause = "is scanned: its pages are pictures" if with_pictures else "has no text: its pages are blank or drawn"
        raise StartupError(f"{file} {cause}; run OCR on it first, for example with OCRmyPDF")
    # The title in the metadata is often a template's or a program's, so it counts only if the first page bears it out.
    title = pdf.get_metadata_value("Title")
    is_printed = letters(title) in letters("".join(line.text for line in lines if line.page == lines[0].page))
    sections = sections_of(blocks_of(lines, list(_outline(pdf))))
    return Contents(title if is_printed else "", sections, sorted(with_pictures - {line.page for line in lines}))


def _upright_text(page: pdfium.PdfPage) -> pdfium.PdfTextPage:
    """Turn a page so that most of its text is upright, since PDFium mixes up lines that are shown sideways."""
    text = page.get_textpage()
    sample = range(0, text.count_chars(), text.count_chars() // 50 + 1)
    angles = [raw.FPDFText_GetCharAngle(text, at) for at in sample if not raw.FPDFText_IsGenerated(text, at)]
    rotation = statistics.mode([-round(math.degrees(angle) / 90) % 4 * 90 for angle in angles] or [0])
    if rotation == page.get_rotation():
        return text
    page.set_rotation(rotation)
    return page.get_textpage()


def _lines(text: pdfium.PdfTextPage, page: int) -> Iterator[Line]:
    # Characters are fetched one by one, since positions in PDFium's whole text are not those of its characters.
    characters = "".join(chr(min(raw.FPDFText_GetUnicode(text, at), 0x10FFFF)) for at in range(text.count_chars()))
    characters = _RIGHT_TO_LEFT_WORD.sub(lambda word: _in_reading_order(text, word), characters)
    for found in _LINE.finditer(characters):
        words = _UNPRINTABLE.sub("", found[0]).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        x, y = c_double(), c_double()
        raw.FPDFText_GetCharOrigin(text, found.start(), x, y)
        # A line's first letter may be a large initial, and its last may be a footnote's small mark.
        sizes = sorted(_size(text, at) for at in (found.start(), sum(found.span()) // 2, found.end() - 1))
        if words.strip():
            yield Line(words, page, _depth(text.page, x.value, y.value), sizes[1])


def _in_reading_order(text: pdfium.PdfTextPage, word: re.Match[str]) -> str:
    """Turn a Hebrew or Arabic word around if its letters come from left to right, as they do in a browser's PDF."""
    first, last = (text.get_charbox(at)[0] for at in (word.start(), word.end() - 1))
    return word[0][::-1] if first < last else word[0]


def _size(text: pdfium.PdfTextPage, at: int) -> int:
    """Return the size in points at which a character is printed."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, at, matrix)
    return round(float(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d))


def _depth(page: pdfium.PdfPage, x: float, y: float) -> int:
    """Return how far a point is below the top of the page as it is shown, which may be cropped or rotated."""
    across, down = c_int(), c_int()
    raw.FPDF_PageToDevice(page, 0, 0, PAGE_HEIGHT, PAGE_HEIGHT, 0, x, y, across, down)
    return down.value


def _outline(pdf: pdfium.PdfDocument) -> Iterator[Bookmark]:
    for bookmark in pdf.get_toc():
        target = bookmark.get_dest()
        if target and (index := target.get_index()) is not None and index < len(pdf):
            mode, view = target.get_view()
            depth = 0
            if mode == raw.PDFDEST_VIEW_XYZ and len(view) > 1 and view[1]:
                with closing(pdf[index]) as page:
                    depth = _depth(page, *view[:2])
            yield Bookmark(bookmark.get_title(), bookmark.level, index + 1, depth)
