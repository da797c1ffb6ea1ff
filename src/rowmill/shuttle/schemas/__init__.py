"""Log schemas as people write them: in YAML or JSON, or in a Sentinel workbook."""
