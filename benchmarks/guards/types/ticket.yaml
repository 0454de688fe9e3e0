name: ticket
schema: ticket.schema.json
locked: [/message]
repair:
  micro_patch:
    allow: [/team, /priority, /status, /reply_to]
  budget: {seconds: 600}
