id: Shop
version: "26.12.01"
revision: 0
description: What visitors do in the shop's apps and on its site.
log_key: [page_id, action_id]

header:
  - {name: log_time, type: string, rule: "df(yyyyMMddHHmmssSSS)", description: When it happened.}
  - {name: log_version, type: string, version_key: true}
  - {name: page_id, type: string, description: The screen or page.}
  - {name: action_id, type: string, nullable: true, description: What was done there. Empty for a view.}
  - {name: device_id, type: string, nullable: true, encrypt: true, description: The device's advertising id.}
  - {name: platform, type: string, rule: "code(platform)", description: Where the shop was opened.}

body:
  - {name: search_keyword, type: string, length: "~100", description: What was typed.}
  - {name: product_id, type: long, rule: ">0", description: The product's number in the catalogue.}
  - {name: tags, type: "list<string>", nullable: true, description: The labels shown on the product.}
  - {name: price, type: double, rule: ">=0", description: What was paid.}
  - {name: currency, type: string, length: "3", rule: "in(EUR,KRW,USD)"}
  - {name: email, type: string, nullable: true, encrypt: true, description: Where the receipt went.}

events:
  - {key: [/search, ""], body: [search_keyword], description: The results of a search were shown.}
  - {key: [/search, tap.product], body: [product_id, tags], description: A result was opened.}
  - {key: [/cart, purchase], body: [product_id, "price => >0", currency, email], description: An order was paid.}

codes:
  platform: {android: The Android app, ios: The iPhone app, web: The site}
