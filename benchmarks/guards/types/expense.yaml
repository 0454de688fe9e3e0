name: expense
schema: expense.schema.json
locked: [/receipt]
repair:
  micro_patch:
    allow: [/merchant, /date, /category, /total]
  budget: {seconds: 600}
