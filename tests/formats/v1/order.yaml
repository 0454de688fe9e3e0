version: 1
name: order
description: An order, with each key of the format
schema: order.schema.json
rules: [checks:gifts_have_a_note]
references: {/lines/*/depot: /depots/*}
locked: [/customer]
calendar: {timezone: Europe/Lisbon, week_starts: sunday, fiscal_year_starts: 4}
repair:
  enabled: true
  framing: true
  enums: [/status]
  aliases: {/status: {wip: OPEN}}
  defaults: {/currency: EUR}
  casts: [/lines/*/qty]
  derived: {/count: "checks:count"}
  time_windows: {/delivery: {scope: when, start: from, end: to}}
  resolvers: {/lines/*/sku: products.csv}
  forced: [/currency]
  restore: {/depots/*: /depots}
  drop: {/lines/*: [discontinued]}
  micro_patch:
    allow: [/lines/*/unit, /note]
    locked: [/status]
    remove: [/note]
    max_operations: 2
    max_attempts: 3
    guards: [evidence]
    min_confidence: 0.25
  reconsider: {allow: [/status, /note], max_attempts: 2, failing_only: true}
  budget: {usd: 0.02, calls: 6, seconds: 60}
