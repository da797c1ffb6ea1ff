source: orders.csv
steps:
  - check: orders.schema.yaml
  - filter: paid AND placed >= '2026-01-01'
  - derive:
      total: quantity * price
  - apply: |
      row["customer"] = " ".join(row["customer"].split())
  - select: [order_id, customer, total]
sinks:
  - paid.jsonl
  - sqlite:///shop.db?table=paid&mode=upsert
max-rejects: 50%
