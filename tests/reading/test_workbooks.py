"""How far a sheet may reach. tests/test_limits.py tries the far corner itself, under a cap on memory."""

import io
import struct
import zipfile

import pytest
import xlsxwriter

import rulewood as rw
from rulewood.table.reading import extents

TABLE = {(0, 0): 1, (0, 1): 2, (1, 0): 3, (1, 1): 4}


def zipped(parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()


def xlsx(**sheets):
    """Each sheet also has a cell in its last corner that is only formatted."""
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write_blank(70_000, 16_383, None, book.add_format({"bold": True}))
            for (row, column), value in cells.items():
                sheet.write(row, column, value)
    return out.getvalue()


def ods(s):
    empty = '<table:table-cell table:number-columns-repeated="{}"/>'.format
    gap = ('<table:table-row table:number-rows-repeated="{}">' + empty(1024) + "</table:table-row>").format
    xml, at_row = "", 0
    for row in sorted({row for row, _ in s}):
        xml, at_row, at = xml + gap(row - at_row) * (row > at_row) + "<table:table-row>", row + 1, 0
        for column in sorted(column for other, column in s if other == row):
            xml, at = xml + empty(column - at) * (column > at), column + 1
            xml += f'<table:table-cell office:value-type="float" office:value="{s[row, column]}"/>'
        xml += "</table:table-row>"
    content = f'<document><table:table table:name="s">{xml}{gap(1_000_000)}</table:table></document>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"})


def xlsb(s):
    def record(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(data)]) + data

    def text(letters):
        return struct.pack("<I", len(letters)) + letters.encode("utf-16-le")

    cells = b"".join(
        record(0, struct.pack("<I13x", row)) + record(5, struct.pack("<I4xd", column, value))
        for (row, column), value in sorted(s.items())
    )
    book = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("s")) + record(144) + record(132)
    sheet = record(129) + record(148, struct.pack("<4I", 0, 1, 0, 1)) + record(145) + cells + record(146) + record(130)
    links = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    return zipped({"xl/workbook.bin": book, "xl/_rels/workbook.bin.rels": links, "xl/worksheets/sheet1.bin": sheet})


@pytest.mark.parametrize("write", [xlsx, ods, xlsb])
def test_a_far_value_is_named_and_far_formatting_is_ignored(read, write):
    name = f"a.{write.__name__}"
    assert read(write(s=TABLE), name, header_row=0).rows() == [(1, 2), (3, 4)]
    for far in ({(199_999, 52): 9}, {(199_999, 0): 9, (0, 52): 9}):
        with pytest.raises(rw.DataError, match=r"row 200,000 and column BA.*Ctrl\+End"):
            read(write(s=TABLE | far), name, header_row=0)


def test_another_sheet_may_be_chosen(read):
    content = xlsx(junk={(0, 0): 1, (199_999, 52): 9}, data=TABLE)
    with pytest.raises(rw.DataError, match="sheet 'junk'"):
        read(content, "a.xlsx", header_row=0)
    assert read(content, "a.xlsx", header_row=0, sheet="data").height == 2


def test_a_value_is_found_wherever_the_slices_part(read, monkeypatch):
    content = xlsx(s=TABLE | {(199_999, 52): 9})
    for size in range(50, 70):
        monkeypatch.setattr(extents, "_SLICE", size)
        with pytest.raises(rw.DataError, match="row 200,000 and column BA"):
            read(content, "a.xlsx")
