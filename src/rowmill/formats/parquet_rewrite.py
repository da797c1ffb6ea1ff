"""Rewriting a Parquet file whose pages Polars cannot decode, with pyarrow."""

from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from rowmill.formats.typed_frames import rows_a_batch


def rewrite(file: IO[bytes], out: IO[bytes]) -> None:
    """Write the same rows to `out` in the usual encodings. Raises `OSError` if the file is damaged."""
    try:
        source = pq.ParquetFile(file)
        with pq.ParquetWriter(out, source.schema_arrow) as writer:
            for batch in source.iter_batches(rows_a_batch(len(source.schema_arrow))):
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise OSError(str(error)) from error
    out.seek(0)
