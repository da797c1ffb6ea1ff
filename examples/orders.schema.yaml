fields:
  - {name: order_id, type: string}
  - {name: placed, type: date, format: "%d.%m.%Y", constraints: {required: true}}
  - {name: customer, type: string}
  - {name: postcode, type: string, constraints: {pattern: "[0-9]{5}"}}
  - {name: quantity, type: integer, decimalChar: ",", constraints: {minimum: 1}}
  - {name: price, type: number, scale: 2, decimalChar: ",", groupChar: "."}
  - {name: paid, type: boolean}
primaryKey: order_id
