# Each identity, with the other names that people use for it.
# A name listed under two identities is ambiguous, and only a person can settle it.
metrics:
  revenue: [sales, turnover]
  sessions: [traffic, traffic volume, visits]
  conversion_rate: [cvr, conversion]
  average_order_value: [aov, basket size]
  orders: [order count, purchases]
  gross_margin: [margin]
  net_margin: [margin]
dimensions:
  country: [market]
  channel: [acquisition channel, source]
  device: [platform]
  product_category: [category]
