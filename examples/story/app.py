from shop_sentinel_shuttle import ShopSentinelShuttle

PURCHASES = [
    ("20261201143000123", "phone-1", "00101", 59.9, "USD"),
    ("20261201150110789", "phone-2", "00103", 12.0, "EUR"),
    ("20261201150200000", "phone-3", "00104", 7.5, "euro"),
]

for time, device, customer, price, currency in PURCHASES:
    log = ShopSentinelShuttle().log_time(time).device_id(device)
    print(log.setBodyOf_cart__purchase(customer, price, currency).toJSONString())
