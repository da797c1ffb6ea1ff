source: in.csv
steps:
  - check: {schema: {fields: [{name: id, type: integer}, {name: name}]}}
  - filter: id <> 7
sink: out.jsonl
