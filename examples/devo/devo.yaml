sender:
  address: 127.0.0.1
  port: 5140
  type: TCP
lookup:
  name: networks
  file: networks.csv
  lkey: network
  delay: 0
