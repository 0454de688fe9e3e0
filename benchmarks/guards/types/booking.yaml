name: booking
schema: booking.schema.json
locked: [/request]
repair:
  micro_patch:
    allow: [/city, /check_in, /nights, /room]
  budget: {seconds: 600}
