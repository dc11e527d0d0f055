"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import IO

from kcm.corpus.fields import Row
from kcm.errors import CutShortError, require


def parquet_rows(raw: IO[bytes]) -> Iterator[Row]:
    arrow = require("pyarrow", "pyarrow", "reading Parquet")
    parquet = require("pyarrow.parquet", "pyarrow", "reading Parquet")
    try:
        batches = parquet.ParquetFile(raw, pre_buffer=False).iter_batches(512, use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (arrow.ArrowException, OSError) as error:
        raise CutShortError(f"the Parquet data is cut short or damaged: {error}") from error
