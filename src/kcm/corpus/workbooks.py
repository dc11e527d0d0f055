"""Excel and OpenDocument workbooks, through calamine."""

import io
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from kcm.corpus import header
from kcm.corpus.fields import Row
from kcm.errors import InputError, require

# A sheet is held in memory. Excel's million rows of posts are about half of this.
MOST_WORKBOOK_BYTES = 2**30


def _rows(sheet: Any, names: tuple[str, ...]) -> Iterator[Row]:
    rows = (row for row in enumerate(sheet.iter_rows(), 1) if any(map(header.is_filled, row[1])))
    if not (first := list(islice(rows, 200))):
        return
    line = header.find_header(first, names)[0]
    name, *below = (
        [str(cell) for cell in cells if header.is_filled(cell)] for n, cells in first if n >= line
    )
    if len(name) == 1:
        header.check_is_header(name[0].strip(), [cells[0] for cells in below], names)
    yield from header.records(chain(first, rows), line)


def sheets(data: bytes, names: tuple[str, ...]) -> Iterator[tuple[str, Iterator[Row] | None]]:
    """The name and the rows of each sheet that has any. A header is known by `names`.

    A hidden sheet is not read, and has None for its rows.
    """
    calamine = require("python_calamine", "python-calamine", "reading a workbook")
    try:
        if zipfile.is_zipfile(stream := io.BytesIO(data)):
            with zipfile.ZipFile(stream) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > MOST_WORKBOOK_BYTES:
                raise InputError("the workbook unpacks to over the limit of 1 GB: save it as CSV")
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for each in workbook.sheets_metadata:
            if each.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            if each.visible != calamine.SheetVisibleEnum.Visible:
                yield each.name, None
            elif (sheet := workbook.get_sheet_by_name(each.name)).height:
                yield each.name, _rows(sheet, names)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"the workbook cannot be read: {error}") from error
