name: prescription
schema: prescription.schema.json
locked: [/text]
repair:
  micro_patch:
    allow: [/drug, /dose, /route, /times_a_day, /with_food]
  budget: {seconds: 600}
