"""The table of loads."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import orders
from benchmarks.loads import (
    archives,
    delta,
    dlt_peer,
    from_postgresql,
    from_sqlite,
    inputs,
    into_duckdb,
    jobs,
    over_sftp,
    peek_jobs,
    text,
    typed_formats,
    with_mysql,
)


@dataclass(frozen=True)
class Case:
    name: str
    source: inputs.Input
    job: Callable
    rows: int = 1_000_000


PARQUET, CSV, JSONL = jobs.to_file("parquet"), jobs.to_file("csv"), jobs.to_file("jsonl")
RULES = jobs.to_file(
    "parquet",
    "FROM {} WHERE quantity BETWEEN 1 AND 495 AND regexp_full_match(postcode, '[0-9]{{5}}')"
    f" AND city IN {tuple(orders.CITIES)}",
)
ONE_OF_KEY = jobs.to_file("parquet", "SELECT DISTINCT ON (id) * FROM {}", primaryKey="id")
_FILTER = {"filter": "quantity > 100"}
FILTER = jobs.with_steps("jsonl", [_FILTER], "FROM {} WHERE quantity > 100")
DERIVE = jobs.with_steps(
    "parquet",
    [_FILTER, {"derive": {"total": "quantity * price"}}],
    "SELECT *, quantity * price AS total FROM {} WHERE quantity > 100",
)
RESHAPE = jobs.with_steps(
    "csv",
    [{"rename": {"city": "town"}}, {"select": ["id", "town", "price"]}],
    "SELECT id, city AS town, price FROM {}",
)
FLATTEN = jobs.with_steps(
    "parquet",
    [{"flatten": "buyer"}],
    "SELECT * EXCLUDE buyer, buyer.id AS buyer_id, buyer.home.city AS buyer_home_city FROM {}",
)
EXPLODE = jobs.with_steps(
    "parquet",
    [{"explode": "tags"}, {"rename": {"tags": "tag"}}],
    "SELECT * EXCLUDE tags, unnest(if(len(tags) = 0, [NULL], tags)) AS tag FROM {}",
)
DOTTED = jobs.with_steps(
    "parquet",
    [{"select": ["id", "buyer.home.city"]}, {"rename": {"buyer.home.city": "town"}}],
    "SELECT id, buyer.home.city AS town FROM {}",
)
CONVERT = jobs.with_steps(
    "parquet",
    [{"convert": {"field": "quantity", "from": "kg", "to": "g"}}],
    "SELECT * REPLACE (quantity * 1e3 AS quantity) FROM {}",
)

CASES = [
    Case("csv-parquet", inputs.CSV, dlt_peer.beside(PARQUET)),
    Case("csv-parquet-no-schema", inputs.UNTYPED_CSV, dlt_peer.beside(PARQUET)),
    Case("csv-100-rows", inputs.CSV, PARQUET, rows=100),
    Case("csv-10m-rows", inputs.CSV, PARQUET, rows=10_000_000),
    Case("csv-3-columns", inputs.NARROW_CSV, PARQUET, rows=3_000_000),
    Case("csv-1000-columns", inputs.WIDE_CSV, PARQUET, rows=10_000),
    Case("csv-2000-files", inputs.SMALL_FILES, PARQUET, rows=200_000),
    Case("csv-quoted", inputs.QUOTED_CSV, PARQUET),
    Case("csv-inner-quotes", inputs.INNER_QUOTES_CSV, PARQUET),
    Case("csv-escapes", inputs.ESCAPED_CSV, PARQUET),
    Case("csv-multiline", inputs.MULTILINE_CSV, PARQUET),
    Case("csv-crlf", inputs.CRLF_CSV, PARQUET),
    Case("csv-tabs", inputs.TSV, PARQUET),
    Case("csv-gzip", inputs.GZIP_CSV, PARQUET),
    Case("csv-bzip2", *archives.BZIP2),
    Case("csv-xz", *archives.XZ),
    Case("csv-zip", *archives.ZIP),
    Case("csv-zip-small-files", *archives.ZIP_OF_SMALL_FILES, rows=200_000),
    Case("csv-tar-gzip", *archives.TAR_GZ),
    Case("csv-cp1252", inputs.CP1252_CSV, PARQUET),
    Case("csv-long-text", inputs.LONG_TEXT_CSV, PARQUET, rows=100_000),
    Case("csv-non-ascii", inputs.NON_ASCII_CSV, PARQUET),
    Case("csv-am-pm", inputs.csv_with_format("placed", "%m/%d/%Y %I:%M:%S %p"), PARQUET),
    Case("csv-day-first", inputs.csv_with_format("due", "%d.%m.%Y"), PARQUET),
    Case("csv-month-names", inputs.csv_with_format("due", "%d %b %Y"), PARQUET),
    Case("csv-time-zones", inputs.ZONED_CSV, PARQUET),
    Case("csv-decimal-comma", inputs.DECIMAL_COMMA_CSV, PARQUET),
    Case("csv-grouped-digits", inputs.GROUPED_CSV, PARQUET),
    Case("csv-yes-no", inputs.YES_NO_CSV, PARQUET),
    Case("csv-padded-numbers", inputs.PADDED_CSV, PARQUET),
    Case("csv-17-digit-floats", inputs.LONG_FLOATS_CSV, PARQUET),
    Case("csv-exact-decimals", inputs.MONEY_CSV, PARQUET),
    Case("csv-rules", inputs.RULED_CSV, RULES),
    Case("csv-fifth-bad", inputs.BAD_CSV, jobs.with_rejects),
    Case("csv-lightly-dirty", inputs.LIGHTLY_DIRTY_CSV, jobs.with_rejects),
    Case("csv-20-columns-no-schema", inputs.UNTYPED_20_COLUMN_CSV, PARQUET),
    Case("csv-primary-key", inputs.REPEATED_KEYS_CSV, ONE_OF_KEY),
    Case("csv-499-partitions", inputs.CSV, jobs.to_partitions),
    Case("csv-jsonl", inputs.CSV, JSONL),
    Case("csv-decimals-jsonl", inputs.MONEY_CSV, JSONL),
    Case("csv-csv-gzip", inputs.CSV, jobs.to_file("csv.gz")),
    Case("csv-filter-derive", inputs.CSV, DERIVE),
    Case("csv-apply", inputs.CSV, jobs.with_apply),
    Case("csv-rowfilter", inputs.CSV, jobs.with_rowfilter),
    Case("csv-convert", inputs.CSV, CONVERT),
    Case("csv-routes", inputs.CSV, jobs.with_routes),
    Case("csv-report", inputs.CSV, jobs.with_report),
    Case("csv-encrypt", inputs.CSV, jobs.with_encryption),
    Case("csv-library", inputs.CSV, jobs.from_library),
    Case("csv-rejects-export", inputs.FIFTH_TOO_LARGE_CSV, jobs.export_rejects),
    Case("csv-enrich", inputs.CSV, jobs.with_join),
    Case("csv-sqlite", inputs.CSV, jobs.to_sqlite("append")),
    Case("csv-sqlite-upsert", inputs.CSV, jobs.to_sqlite("upsert")),
    Case("csv-postgresql", inputs.CSV, dlt_peer.beside(jobs.to_postgresql("append"))),
    Case("csv-postgresql-upsert", inputs.CSV, jobs.to_postgresql("upsert")),
    Case("csv-duckdb", inputs.CSV, into_duckdb.new_table),
    Case("csv-duckdb-no-schema", inputs.UNTYPED_CSV, into_duckdb.new_table),
    Case("csv-duckdb-upsert", inputs.CSV, into_duckdb.upsert),
    Case("jsonl-duckdb", inputs.UNTYPED_JSONL, into_duckdb.new_table),
    Case("parquet-duckdb", inputs.PARQUET, into_duckdb.new_table),
    Case("csv-schema-infer", inputs.UNTYPED_CSV, jobs.infer_schema),
    Case("csv-peek-all", inputs.UNTYPED_CSV, peek_jobs.summarize),
    Case("csv-lookup", inputs.UNTYPED_CSV, jobs.load_lookup()),
    Case("csv-lookup-detect-types", inputs.UNTYPED_CSV, jobs.load_lookup("--detect-types"), rows=100_000),
    Case("jsonl-parquet", inputs.JSONL, dlt_peer.beside(PARQUET)),
    Case("jsonl-parquet-no-schema", inputs.UNTYPED_JSONL, dlt_peer.beside(PARQUET)),
    Case("jsonl-100-rows", inputs.UNTYPED_JSONL, PARQUET, rows=100),
    Case("jsonl-2000-files", inputs.SMALL_JSONL_FILES, PARQUET, rows=200_000),
    Case("jsonl-150-keys", inputs.WIDE_JSONL, PARQUET, rows=60_000),
    Case("jsonl-spaced", inputs.SPACED_JSONL, PARQUET),
    Case("jsonl-escapes", inputs.ESCAPED_JSONL, PARQUET),
    Case("jsonl-shuffled-keys", inputs.SHUFFLED_JSONL, PARQUET),
    Case("jsonl-sparse", inputs.SPARSE_JSONL.but(has_schema=True), PARQUET),
    Case("jsonl-sparse-no-schema", inputs.SPARSE_JSONL, PARQUET),
    Case("jsonl-nested", inputs.NESTED_JSONL, PARQUET),
    Case("jsonl-gzip", inputs.GZIP_JSONL, PARQUET),
    Case("jsonl-csv", inputs.JSONL, CSV),
    Case("jsonl-csv-no-schema", inputs.UNTYPED_JSONL, CSV),
    Case("jsonl-filter", inputs.UNTYPED_JSONL, FILTER),
    Case("jsonl-filter-derive", inputs.UNTYPED_JSONL, DERIVE),
    Case("jsonl-rename-select", inputs.UNTYPED_JSONL, RESHAPE),
    Case("jsonl-rowfilter", inputs.UNTYPED_JSONL, jobs.with_rowfilter),
    Case("jsonl-flatten", inputs.NESTED_JSONL, FLATTEN),
    Case("jsonl-explode", inputs.NESTED_JSONL, EXPLODE),
    Case("jsonl-dotted-path", inputs.NESTED_JSONL, DOTTED),
    Case("jsonl-routes", inputs.UNTYPED_JSONL, jobs.with_routes),
    Case("jsonl-report", inputs.UNTYPED_JSONL, jobs.with_report),
    Case("jsonl-encrypt", inputs.UNTYPED_JSONL, jobs.with_encryption),
    Case("jsonl-library", inputs.UNTYPED_JSONL, jobs.from_library),
    Case("jsonl-lookup", inputs.UNTYPED_JSONL, jobs.load_lookup()),
    Case("jsonl-enrich", inputs.UNTYPED_JSONL, jobs.with_join),
    Case("jsonl-postgresql", inputs.UNTYPED_JSONL, dlt_peer.beside(jobs.to_postgresql("append"))),
    Case("jsonl-from-sftp", inputs.UNTYPED_JSONL, over_sftp.download),
    Case("jsonl-to-sftp", inputs.UNTYPED_JSONL, over_sftp.upload),
    Case("json-array-jsonl", inputs.JSON_ARRAY, JSONL),
    Case("xml-parquet", inputs.XML, jobs.from_xml),
    Case("xml-nested", inputs.NESTED_XML, jobs.from_xml),
    Case("parquet-csv", inputs.PARQUET, CSV),
    Case("parquet-parquet", inputs.PARQUET, PARQUET),
    Case("parquet-2000-files", inputs.SMALL_PARQUET_FILES, CSV, rows=200_000),
    Case("parquet-jsonl", inputs.PARQUET, JSONL),
    Case("parquet-nested-jsonl", inputs.NESTED_PARQUET, JSONL),
    Case("parquet-filter-derive", inputs.PARQUET, DERIVE),
    Case("fixed-parquet", text.FIXED, text.to_parquet(text.SLICING)),
    Case("lines-parquet", text.LINES, text.to_parquet(text.EXTRACTING)),
    Case("access-log-parquet", text.ACCESS_LOG, text.to_parquet(text.LOG_EXTRACTING)),
    Case("arrow-parquet", typed_formats.ARROW, typed_formats.to_file("parquet")),
    Case("parquet-arrow", inputs.PARQUET, typed_formats.to_file("arrow")),
    Case("avro-parquet", typed_formats.AVRO, typed_formats.to_file("parquet")),
    Case("parquet-avro", inputs.PARQUET, typed_formats.to_file("avro")),
    Case("sqlite-parquet", inputs.CSV, from_sqlite.to_parquet),
    Case("postgresql-parquet", inputs.CSV, from_postgresql.to_parquet),
    Case("postgresql-postgresql", inputs.CSV, from_postgresql.to_postgresql),
    Case("csv-mysql", inputs.CSV, with_mysql.to_mysql),
    Case("mysql-parquet", inputs.CSV, with_mysql.to_parquet),
    Case("csv-delta", inputs.CSV, delta.to_delta("append")),
    Case("csv-delta-upsert", inputs.CSV, delta.to_delta("upsert")),
    Case("delta-parquet", delta.TABLE, delta.to_parquet),
    Case("xlsx-parquet", inputs.WORKBOOK, jobs.from_workbook, rows=100_000),
    Case("xlsb-parquet", inputs.XLSB, jobs.from_workbook, rows=100_000),
    Case("dicts-parquet", inputs.PARQUET, jobs.from_dicts),
]
