"""Finds a part by URL scheme, format name or step name, and imports it only then.

Other packages add parts with entry points in the groups `rowmill.sources`, `rowmill.sinks`,
`rowmill.readers`, `rowmill.writers` and `rowmill.steps`.
"""

from importlib import import_module
from typing import Any, Literal

from rowmill.model.errors import RowmillError, UsageError, suggestion

Kind = Literal["source", "sink", "reader", "writer", "step"]

DIALECTS = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "duckdb": "duckdb",
}
"""For each scheme of a database, its package in `connectors/sql`."""
_DELTA = ("delta", "delta+s3")
DIALECTS |= dict.fromkeys(_DELTA, "delta")

_PARTS: dict[Kind, dict[str, str]] = {
    "source": {
        "file": "connectors.files.file_source:FileSource",
        "stdio": "connectors.files.stdio:StdinSource",
        "http": "connectors.files.http_source:HttpSource",
        "https": "connectors.files.http_source:HttpSource",
        "s3": "connectors.files.remote_source:S3Source",
        **dict.fromkeys(["sftp", "gs", "az"], "connectors.files.remote_source:RemoteSource"),
        "amqp": "connectors.queues.amqp.source:AmqpSource",
        "amqps": "connectors.queues.amqp.source:AmqpSource",
        "sqs": "connectors.queues.sqs.source:SqsSource",
        "sqs+http": "connectors.queues.sqs.source:SqsSource",
        "sqs+https": "connectors.queues.sqs.source:SqsSource",
        "kafka": "connectors.queues.kafka.source:KafkaSource",
        **dict.fromkeys(DIALECTS, "connectors.sql.source:SqlSource"),
        **dict.fromkeys(_DELTA, "connectors.sql.delta.source:DeltaSource"),
        "lookup": "lookups.local:LocalSource",
        "descriptor": "descriptors.source:DescriptorSource",
    },
    "sink": {
        "file": "connectors.files.file_sink:FileSink",
        "folder": "connectors.files.folder:FolderSink",
        "s3": "connectors.files.s3_sink:S3Sink",
        **dict.fromkeys(["sftp", "gs", "az"], "connectors.files.fsspec_sink:FsspecSink"),
        "stdio": "connectors.files.stdio:StdoutSink",
        **dict.fromkeys(DIALECTS, "connectors.sql.sink:SqlSink"),
        **dict.fromkeys(_DELTA, "connectors.sql.delta.sink:DeltaSink"),
        "amqp": "connectors.queues.amqp.sink:AmqpSink",
        "amqps": "connectors.queues.amqp.sink:AmqpSink",
        "kafka": "connectors.queues.kafka.sink:KafkaSink",
        "lookup": "lookups.local:LocalSink",
        "devo": "lookups.devo.syslog_sink:SyslogSink",
        "devo+tcp": "lookups.devo.syslog_sink:SyslogSink",
        "devo+https": "lookups.devo.api_sink:ApiSink",
        "devo+http": "lookups.devo.api_sink:ApiSink",
        "sqs": "connectors.queues.sqs.sink:SqsSink",
        "http": "connectors.queues.sqs.sink:SqsSink",
        "https": "connectors.queues.sqs.sink:SqsSink",
    },
    "reader": {
        "csv": "formats.csv:CsvReader",
        "tsv": "formats.csv:TsvReader",
        "jsonl": "formats.jsonl:JsonLinesReader",
        "json": "formats.json:JsonReader",
        "xml": "formats.xml:XmlReader",
        "parquet": "formats.parquet:ParquetReader",
        "arrow": "formats.arrow:ArrowReader",
        "arrows": "formats.arrow:ArrowReader",
        "avro": "formats.avro:AvroReader",
        "xlsx": "formats.workbook:WorkbookReader",
        "xls": "formats.workbook:WorkbookReader",
        "xlsb": "formats.workbook:WorkbookReader",
        "xltx": "formats.workbook:WorkbookReader",
        "ods": "formats.workbook:WorkbookReader",
        "fixed": "formats.fixed:FixedReader",
        "lines": "formats.lines:LinesReader",
        "logs": "shuttle.logs.reader:LogReader",
    },
    "writer": {
        "csv": "formats.csv_writer:CsvWriter",
        "tsv": "formats.csv_writer:TsvWriter",
        "jsonl": "formats.jsonl:JsonLinesWriter",
        "json": "formats.json:JsonWriter",
        "parquet": "formats.parquet_writer:ParquetWriter",
        "arrow": "formats.arrow_writer:ArrowFileWriter",
        "arrows": "formats.arrow_writer:ArrowStreamWriter",
        "avro": "formats.avro_writer:AvroWriter",
        "xlsx": "formats.xlsx_writer:XlsxWriter",
        "votable": "formats.votable:VoTableWriter",
        "logs": "shuttle.logs.writing:LogWriter",
    },
    "step": {
        "apply": "steps.python:Apply",
        "assert": "steps.expressions:Assert",
        "check": "steps.check:Check",
        "convert": "steps.units:Convert",
        "decrypt": "steps.encryption:Decrypt",
        "derive": "steps.expressions:Derive",
        "distinct": "steps.distinct:Distinct",
        "encrypt": "steps.encryption:Encrypt",
        "enrich": "lookups.enrich:Enrich",
        "explode": "steps.unnesting:Explode",
        "flatten": "steps.unnesting:Flatten",
        "filter": "steps.expressions:Filter",
        "logs": "shuttle.logs.step:Logs",
        "match": "matching.step:Match",
        "rename": "steps.fields:Rename",
        "rowfilter": "steps.python:RowFilter",
        "select": "steps.fields:Select",
        "senzing": "steps.senzing:SenzingRule",
        "source-column": "steps.source_column:SourceColumn",
    },
}

_EXTRAS = {
    "boto3": "aws",
    "botocore": "aws",
    "asyncssh": "sftp",
    "gcsfs": "gcs",
    "adlfs": "azure",
    "duckdb": "duckdb",
    "psycopg": "postgres",
    "pymysql": "mysql",
    "confluent_kafka": "kafka",
    "arro3": "delta",
    "deltalake": "delta",
    "inflate64": "deflate64",
    "cloudpickle": "cluster",
    "dask": "cluster",
    "distributed": "cluster",
    "pyarrow": "arrow",
    "astropy": "astro",
    "apscheduler": "astro",
}
_EXTRAS |= dict.fromkeys(["nicknames", "numpy", "rapidfuzz"], "match")
_EXTRAS |= dict.fromkeys(["alembic", "argon2", "fastapi", "sqlalchemy", "uvicorn"], "server")


def find(kind: Kind, name: str) -> Any:
    if name not in _PARTS[kind]:
        return _find_installed(kind, name)
    module, _, attribute = _PARTS[kind][name].partition(":")
    return import_part(module, attribute, f"the {name} {kind}")


def import_part(module: str, attribute: str, what: str, extra: str | None = None) -> Any:
    """Import a module's attribute. `extra` is what it needs, where the missing library does not tell."""
    try:
        return getattr(import_module(f"rowmill.{module}"), attribute)
    except ModuleNotFoundError as error:
        if extra := extra or _EXTRAS.get((error.name or "").partition(".")[0]):
            raise RowmillError(f"{what} needs an extra: install rowmill[{extra}]") from None
        raise


def is_database(scheme: str) -> bool:
    """Whether a URL's scheme is that of one of the `DIALECTS`, or of a dialect that SQLAlchemy has."""
    from importlib.metadata import entry_points

    backend = scheme.partition("+")[0]
    if backend in (*DIALECTS, "mssql", "oracle"):
        return True
    return not {backend, scheme.replace("+", ".")}.isdisjoint(entry_points(group="sqlalchemy.dialects").names)


def built_in(kind: Kind) -> list[str]:
    return list(_PARTS[kind])


def has_installed(kind: Kind) -> bool:
    """Whether another package offers a part of this kind."""
    from importlib.metadata import entry_points

    return bool(entry_points(group=f"rowmill.{kind}s"))


def _find_installed(kind: Kind, name: str) -> Any:
    from importlib.metadata import entry_points

    installed = entry_points(group=f"rowmill.{kind}s")
    if name in installed.names:
        return installed[name].load()
    if kind == "source" and is_database(name):
        return find("source", "sqlite")
    if kind == "sink" and is_database(name):
        raise UsageError(f"a {name} URL can only be read. These can be written: {', '.join(DIALECTS)}")
    known = {*_PARTS[kind], *installed.names} - {"stdio", "folder", "descriptor"}
    what = {"reader": "input format", "writer": "output format"}.get(kind, kind)
    raise UsageError(f"there is no {what} called {name}: {suggestion(name, known)}")
