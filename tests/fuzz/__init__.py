"""Each target has `check(data)`, which asserts what must hold of any bytes, `SEEDS`, and `WORDS`."""

TARGETS = (
    "csv_framing",
    "syslog_frames",
    "descriptors",
    "macros",
    "log_rules",
    "archives",
    "text_lines",
    "fixed_width",
    "xml_records",
    "arrow_files",
    "avro_files",
)
