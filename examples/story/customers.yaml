source: customers.csv
steps:
  - check: customers.schema.yaml
  - apply: {function: "cleaning:tidy", parallel: true}
  - match: {reference: people.csv}
  - enrich: {file: regions.csv, on: country}
  - rename: {ref_segment: segment}
  - select: [customer_no, name, since, credit, region, segment]
sink: lookup:customers?key=customer_no&action=inc
max-rejects: 1
