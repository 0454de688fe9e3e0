name: order_line
schema: order_line.schema.json
locked: [/note]
repair:
  micro_patch:
    allow: [/item, /quantity, /unit, /currency]
  budget: {seconds: 600}
