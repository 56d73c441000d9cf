"""`memoproxy ingest` reads PDF, Word and HTML files."""

import sys
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

from proxy.cli import main, readers
from proxy.cli.files import Files
from proxy.cli.readers import docx, html, pdf

SCAN = "a page that is a picture"
LEAVE = "Staff get thirty days of leave a year."
OFFICE = "The office opens at nine."


def write_pdf(file, *pages, outline=True, header=None, font="Helvetica", encrypt=None):
    """Write pages of lines, where a heading is a pair of its level and its text."""
    canvas = Canvas(str(file), encrypt=encrypt)
    for number, lines in enumerate(pages, 1):
        if header:
            canvas.drawString(72, 800, header)
            canvas.drawString(72, 30, f"Page {number} of {len(pages)}")
        if lines is SCAN:
            canvas.drawInlineImage(Image.new("L", (8, 8)), 0, 0, 595, 842)
        for row, line in enumerate(() if lines is SCAN else lines):
            level, text = line if isinstance(line, tuple) else (None, line)
            canvas.setFont(font, 12 if level is None or outline else 20 - 4 * level)
            canvas.drawString(72, y := 720 - 24 * row, text)
            if outline and level is not None:
                canvas.bookmarkHorizontalAbsolute(text, y + 12)
                canvas.addOutlineEntry(text, text, level)
        canvas.showPage()
    canvas.save()
    return file


def read(file, encoding=None):
    (document,) = Files([file], encoding).documents(file)
    return document["title"], [(*part["headings"], part["page"], part["text"]) for part in document["sections"]]


@pytest.mark.parametrize("outline", [True, False])
def test_a_pdf_keeps_its_headings_and_pages_and_loses_its_running_lines(tmp_path, outline):
    pages = (
        [(0, "Leave"), LEAVE, "# of days: 30"],
        ["Five carry over.", (1, "Sickness"), "Call."],
        [(0, "Hours"), OFFICE],
    )
    assert read(write_pdf(tmp_path / "a.PDF", *pages, outline=outline, header="Acme Ltd")) == (
        "a.PDF",
        [
            ("Leave", 1, f"Leave\n\n{LEAVE}\n# of days: 30"),
            ("Leave", 2, "Five carry over."),
            ("Leave", "Sickness", 2, "Sickness\n\nCall."),
            ("Hours", 3, f"Hours\n\n{OFFICE}"),
        ],
    )


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["All of the reim-", "bursements."], "All of the reimbursements."),
        (["A well-known and well-", "known rule."], "A well-known and well-known rule."),
        (["Ask Jean-", "Paul."], "Ask Jean-Paul."),
        (
            ["A sentence that is long enough to", "wrap", "but no more"],
            "A sentence that is long enough to wrap\nbut no more",
        ),
        (["办公室每天上午九点开门，周末和节日休", "息。"], "办公室每天上午九点开门，周末和节日休息。"),
    ],
)
def test_a_pdfs_broken_lines_are_joined(tmp_path, lines, text):
    registerFont(UnicodeCIDFont("STSong-Light"))
    file = write_pdf(tmp_path / "a.pdf", lines, font="Helvetica" if text.isascii() else "STSong-Light")
    assert read(file)[1] == [(1, text)]


@pytest.mark.parametrize(("page", "text"), [(90, 0), (180, 0), (90, 90), (0, 90), (0, 270)])
def test_a_pdf_is_read_in_order_however_it_is_turned(tmp_path, page, text):
    canvas, lines = Canvas(str(tmp_path / "a.pdf"), (600, 600)), [LEAVE, "Call.", OFFICE]
    canvas.setPageRotation(page)
    canvas.translate(300, 300)
    canvas.rotate(text)
    for row, line in enumerate(lines):
        canvas.drawString(0, -24 * row, line)
    canvas.save()
    assert read(tmp_path / "a.pdf")[1] == [(1, "\n".join(lines))]


def test_a_word_file_is_read_with_its_changes_accepted_and_its_own_heading_styles(tmp_path):
    word, namespace = Document(), nsdecls("w")
    heading = word.styles["Heading 1"]
    heading.name, heading.style_id = "Überschrift 1", "berschrift1"
    word.styles.add_style("条款", WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Heading 2"]
    word.styles.add_style("toc 1", WD_STYLE_TYPE.PARAGRAPH)
    word.add_paragraph("Handbuch", "Title")
    word.add_paragraph("Urlaub 1", "toc 1")
    word.add_paragraph("Urlaub", heading)
    word.add_paragraph("# of_days * ")._p.extend(
        [
            parse_xml(f"<w:del {namespace}><w:r><w:delText>20</w:delText></w:r></w:del>"),
            parse_xml(f"<w:ins {namespace}><w:r><w:t>30</w:t></w:r></w:ins>"),
        ]
    )
    word.add_paragraph("出差", "条款")
    word.add_paragraph("Keep receipts", "List Bullet")
    table = word.add_table(2, 2)
    for at, text in enumerate(["City", "Rate", "Oslo", "90"]):
        table.cell(*divmod(at, 2)).text = text
    word.save(tmp_path / "a.docx")
    assert read(tmp_path / "a.docx") == (
        "Handbuch",
        [
            (None, "Handbuch"),
            ("Urlaub", None, "Urlaub\n\n# of_days * 30"),
            ("Urlaub", "出差", None, "出差\n\n- Keep receipts\n\n| City | Rate |\n| --- | --- |\n| Oslo | 90 |"),
        ],
    )


def test_a_web_page_is_read_without_what_surrounds_its_text(tmp_path):
    (file := tmp_path / "a.htm").write_text(
        """<TITLE>Q &amp; A</TITLE><style>p {}</style><nav><h2>Menu</h2></nav><script>go()</script>
        <table><tr><td><H1>Sick<br>leave<a class=headerlink>¶</a></H1><p># of <b>days</b>:
        <del>20</del>30<p hidden>No<ul><li><a href=x>One</a><li>Two</ul></table>
        <h2>Code</h2><pre># run\n  it</pre><footer>Imprint</footer>""",
        "utf-8",
    )
    assert read(file) == (
        "Q & A",
        [
            ("Sick leave", None, "Sick leave\n\n# of days: 30\n\n- One\n- Two"),
            ("Sick leave", "Code", None, "Code\n\n```\n# run\n  it\n```"),
        ],
    )


@pytest.mark.parametrize(
    ("text", "declared", "saved"),
    [
        ("Łódź", "iso-8859-2", "iso-8859-2"),
        ("“café” €", "ISO-8859-1", "cp1252"),
        ("朱镕基", "gb2312", "gbk"),
        ("①東京", "Shift_JIS", "cp932"),
        ("café", "windows-1252", "utf-8"),
        ("café", "windows-1252", "utf-16"),
    ],
)
def test_a_web_pages_charset_is_followed_unless_it_was_saved_again_as_unicode(tmp_path, text, declared, saved):
    (file := tmp_path / "a.html").write_text(f'<meta charset="{declared}"><p>{text}', saved)
    assert read(file)[1] == read(file, saved)[1] == [(None, text)]


def test_bad_files_are_named_and_the_rest_are_recalled_with_their_pages(proxy, tmp_path, capsys):
    (folder := tmp_path / "papers").mkdir()
    write_pdf(folder / "owner.pdf", [LEAVE], encrypt=StandardEncryption("", "owner", strength=128))
    write_pdf(folder / "locked.pdf", [LEAVE], encrypt="secret")
    write_pdf(folder / "scan.pdf", SCAN, SCAN, header="Scanned at the library")
    write_pdf(folder / "blank.pdf", [])
    write_pdf(folder / "some.pdf", SCAN, [(0, "Hours"), OFFICE], SCAN, SCAN, [])
    with ZipFile(folder / "zip.docx", "w") as archive:
        archive.writestr("other.txt", "Words.")
    for name, data in {
        "cut.pdf": (folder / "some.pdf").read_bytes()[:300],
        "locked.docx": docx.OLE_SIGNATURE,
        "text.docx": b"Words.",
        "~$open.docx": b"\x03Ann",
        "app.html": b"<div></div><script>go()</script>",
        "deep.html": b"<div>" * 1000 + b"Words.",
        "empty.html": b"",
    }.items():
        (folder / name).write_bytes(data)
    assert main(["ingest", str(folder), str(folder / "~$open.docx"), "--url", proxy.url, "--key", "key"]) == 1
    assert [
        line.removeprefix(f"{folder}/").split(";")[0].split(" (")[0] for line in capsys.readouterr().err.splitlines()
    ] == [
        "app.html has no text outside its scripts, frames and pictures",
        "blank.pdf has no text: its pages are blank or drawn",
        "cut.pdf is damaged, or is not a PDF",
        "deep.html is nested too deeply to read",
        "locked.docx is encrypted, or is an old .doc",
        "locked.pdf is encrypted",
        "scan.pdf is scanned: its pages are pictures",
        "some.pdf, pages 1, 3-4: scanned, or only a picture, with no text to read",
        "text.docx is damaged, or is not a Word file",
        "zip.docx is damaged, or is not a Word file",
    ]
    names = [memory["name"] for memory in proxy.api("GET", "/memories")["results"]]
    assert sorted(names) == ["owner.pdf › p. 1", "some.pdf › Hours › p. 2"]


def test_sizes_are_limited_and_an_archive_counts_unpacked(tmp_path, monkeypatch, capsys):
    for reader in (docx, html):
        monkeypatch.setattr(reader, "MOST_TEXT_BYTES", 2**20)
    monkeypatch.setattr(docx, "MOST_FILE_BYTES", 2 * 2**20)
    monkeypatch.setattr(pdf, "MOST_PAGES", 1)
    for name, part, size in ("a.docx", "word/document.xml", 2**20), ("b.docx", "word/media/a.bmp", 2 * 2**20):
        with ZipFile(tmp_path / name, "w", ZIP_DEFLATED) as archive:
            archive.writestr(part, bytes(size + 1))
    (tmp_path / "c.html").write_bytes(b"a" * (2**20 + 1))
    write_pdf(tmp_path / "d.pdf", [LEAVE], [OFFICE])
    files = Files([tmp_path], None)
    assert [files.documents(file) for file in files.sizes] == [None] * 4
    said = capsys.readouterr().err
    for problem in "a.docx has over 1 MiB of XML", "b.docx is over 2 MiB once", "c.html is over 1", "d.pdf has over 1":
        assert problem in said


def test_without_the_extra_text_is_read_and_the_install_command_is_given(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, pdf.__name__)
    monkeypatch.delattr(readers, "pdf")
    write_pdf(tmp_path / "a.pdf", [LEAVE])
    (tmp_path / "b.md").write_text(OFFICE)
    files = Files([tmp_path], None)
    assert [files.documents(file) for file in files.sizes] == [None, [{"title": "b.md", "text": OFFICE}]]
    assert "a.pdf needs the extra documents: pip install 'memoproxy[documents]'" in capsys.readouterr().err
