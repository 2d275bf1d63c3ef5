"""Writers of a table of text as a workbook with one sheet."""

import io
import re
import zipfile
from collections.abc import Sequence
from xml.sax.saxutils import escape

lazy import xlsxwriter  # type: ignore[import-untyped]

from ..errors import TooLargeError

type Rows = Sequence[Sequence[str | None]]

MAX_ROWS = 2**20  # of a sheet, in Excel and LibreOffice
_MAX_CELL_LENGTH = 32_767
_NUMBER = re.compile(r"(?=.{1,15}$)(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")  # a spreadsheet keeps 15 digits
_SHEET_NAME = "transitions"
_ODS_MEDIA_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
_ODF = "urn:oasis:names:tc:opendocument:xmlns"


def check_sheet_size(rows: Rows) -> None:
    if len(rows) > MAX_ROWS:
        raise TooLargeError(f"{len(rows):,} rows exceed a sheet's limit of {MAX_ROWS:,}; write .json or .csv")
    if any(cell and len(cell) > _MAX_CELL_LENGTH for row in rows for cell in row):
        raise TooLargeError(f"a cell exceeds a sheet's limit of {_MAX_CELL_LENGTH:,} characters; write .json or .csv")


def _is_number(cell: str) -> bool:
    """Whether the cell reads back with the same spelling if it is stored as a number."""
    return bool(_NUMBER.fullmatch(cell)) and not cell.startswith("0.0000")


def build_xlsx(rows: Rows, sheet_name: str = _SHEET_NAME) -> bytes:
    """Build an Office Open XML workbook, in which no text is a formula or a link."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet(sheet_name)
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                if cell and _is_number(cell):
                    sheet.write_number(row_index, column_index, float(cell))
                elif cell:
                    sheet.write_string(row_index, column_index, cell)
    return buffer.getvalue()


def build_ods(rows: Rows) -> bytes:
    """Build an OpenDocument spreadsheet."""
    table = "".join(f"<table:table-row>{''.join(map(_format_ods_cell, row))}</table:table-row>" for row in rows)
    namespaces = " ".join(f'xmlns:{name}="{_ODF}:{name}:1.0"' for name in ("office", "table", "text"))
    members = {
        "META-INF/manifest.xml": (
            f'<manifest:manifest xmlns:manifest="{_ODF}:manifest:1.0" manifest:version="1.2">'
            f'<manifest:file-entry manifest:full-path="/" manifest:media-type="{_ODS_MEDIA_TYPE}"/>'
            '<manifest:file-entry manifest:full-path="content.xml" manifest:media-type="text/xml"/></manifest:manifest>'
        ),
        "content.xml": (
            f'<office:document-content {namespaces} office:version="1.2"><office:body><office:spreadsheet>'
            f'<table:table table:name="{_SHEET_NAME}"><table:table-column table:number-columns-repeated="4"/>{table}'
            "</table:table></office:spreadsheet></office:body></office:document-content>"
        ),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", _ODS_MEDIA_TYPE, zipfile.ZIP_STORED)
        for name, xml in members.items():
            archive.writestr(name, '<?xml version="1.0" encoding="UTF-8"?>\n' + xml)
    return buffer.getvalue()


def _format_ods_cell(cell: str | None) -> str:
    if not cell:
        return "<table:table-cell/>"
    value = f'"float" office:value="{cell}"' if _is_number(cell) else '"string"'
    text = re.sub("(?<= ) ", "<text:s/>", escape(cell))  # a run of spaces would collapse
    return f"<table:table-cell office:value-type={value}><text:p>{text}</text:p></table:table-cell>"
