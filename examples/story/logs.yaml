source: app.log
steps:
  - logs: shop.yaml
  - enrich: {lookup: customers, on: body.customer_no, columns: [region, segment], on-miss: reject}
  - encrypt: {key-file: shop.key}
sinks:
  - ${QUEUE}
  - {path: purchases/, format: parquet}
rejects: purchases.rejects.jsonl
