"""This module reads a Word file as it would be with its tracked changes accepted, by way of HTML."""

import io
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import mammoth

from proxy.cli.readers import html
from proxy.cli.readers.contents import MOST_FILE_BYTES, MOST_TEXT_BYTES, Contents
from proxy.cli.tables import read_bytes
from proxy.errors import StartupError, one_line

# Word keeps both an encrypted file and a `.doc` in this older container, which is no zip archive.
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
STYLES = "word/styles.xml"
STYLE_MAP = """
p[style-name='Title'] => p.title:fresh
p[style-name^='toc '] => !
p[style-name='TOC Heading'] => !
"""


def read(file: Path) -> Contents:
    data = read_bytes(file, MOST_FILE_BYTES)
    if data.startswith(OLE_SIGNATURE):
        raise StartupError(f"{file} is encrypted, or is an old .doc; save it from Word as .docx, without a password")
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            _check_size(file, archive)
            levels = _heading_levels(archive.read(STYLES)) if STYLES in archive.namelist() else {}
        page = html.parse(_as_html(data, levels))
    except StartupError:
        raise
    except Exception as error:
        # Mammoth has no error of its own: a damaged file raises whatever its zip, XML or lookup code does.
        raise StartupError(f"{file} is damaged, or is not a Word file ({one_line(error)})") from error
    for link_back in page.select("a[href^='#footnote-ref-'], a[href^='#endnote-ref-']"):
        link_back.extract()
    title, sections = page.select_one("p.title"), html.sections_in(page)
    if page.img and not sections:
        raise StartupError(f"{file} has only pictures, and no text; run OCR on them")
    return Contents(title.get_text() if title else "", sections)


def _check_size(file: Path, archive: ZipFile) -> None:
    """Refuse an archive by the sizes that it lists, before any of it is unpacked."""
    parts = archive.infolist()
    if sum(part.file_size for part in parts) > MOST_FILE_BYTES:
        raise StartupError(f"{file} is over {MOST_FILE_BYTES >> 20} MiB once unpacked; split it")
    if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > MOST_TEXT_BYTES:
        raise StartupError(f"{file} has over {MOST_TEXT_BYTES >> 20} MiB of XML once unpacked; split it")


def _as_html(data: bytes, levels: dict[str, int]) -> str:
    def with_standard_heading(paragraph: Any) -> Any:
        level = levels.get(paragraph.style_id)
        return paragraph.copy(style_id=f"Heading{level}") if level else paragraph

    converted = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map=STYLE_MAP,
        transform_document=mammoth.transforms.paragraph(with_standard_heading),
        convert_image=mammoth.images.img_element(lambda _: {}),
        include_embedded_style_map=False,
        external_file_access=False,
    )
    return str(converted.value)


def _heading_levels(styles: bytes) -> dict[str, int]:
    """Return the level of each style that Word shows in its navigation pane, whatever the style is called."""
    outline_levels, parents = {}, {}
    for style in ElementTree.fromstring(styles).iterfind("{*}style"):
        namespace = style.tag.removesuffix("style")
        style_id = style.get(f"{namespace}styleId", "")
        if (level := style.find("{*}pPr/{*}outlineLvl")) is not None:
            outline_levels[style_id] = int(level.get(f"{namespace}val", 9))
        elif (parent := style.find("{*}basedOn")) is not None:
            parents[style_id] = parent.get(f"{namespace}val", "")
    while heirs := [style_id for style_id, parent_id in parents.items() if parent_id in outline_levels]:
        outline_levels |= {heir: outline_levels[parents.pop(heir)] for heir in heirs}
    # Word counts levels from 0, and 9 stands for body text. HTML has only six.
    return {style_id: min(level + 1, 6) for style_id, level in outline_levels.items() if level < 9}
