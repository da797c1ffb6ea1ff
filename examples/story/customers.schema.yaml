fields:
  - {name: customer_no, type: string, constraints: {required: true}}
  - {name: name, type: string, constraints: {required: true}}
  - {name: email, type: string, format: email}
  - {name: country, type: string}
  - {name: since, type: date, format: "%d.%m.%Y"}
  - {name: credit, type: number, scale: 2, decimalChar: ",", groupChar: "."}
primaryKey: [customer_no]
