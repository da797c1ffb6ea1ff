id: Shop
version: "26.12.01"
log_key: [page_id, action_id]
header:
  - {name: log_time, type: string, rule: "df(yyyyMMddHHmmssSSS)"}
  - {name: log_version, type: string, version_key: true}
  - {name: page_id, type: string}
  - {name: action_id, type: string}
  - {name: device_id, type: string, encrypt: true}
body:
  - {name: customer_no, type: string}
  - {name: price, type: double, rule: ">0"}
  - {name: currency, type: string, rule: "in(EUR,USD)"}
events:
  - {key: [/cart, purchase], body: [customer_no, price, currency]}
