version: 1
name: analysis
description: An analytics question as a route, bindings, requested outputs and a testable plan.
model: micropatch.schemas.bundled.analysis.model:Analysis
rules:
  - micropatch.schemas.bundled.analysis.rules:time_window_is_resolved
  - micropatch.schemas.bundled.analysis.rules:start_is_not_after_end
  - micropatch.schemas.bundled.analysis.rules:hypotheses_are_testable
  - micropatch.schemas.bundled.analysis.rules:ready_means_resolved
  - micropatch.schemas.bundled.analysis.rules:route_fits_outputs

# What the user asked for, and the plan's objective. No tier may change these.
locked:
  - /current_clause/bindings/time/current_phrase
  - /current_clause/bindings/filters/*/values
  - /current_clause/unresolved_inputs
  - /requested_outputs/*/kind
  - /analysis_plan/steps
  - /analysis_plan/hypotheses/*/statement

repair:
  framing: true
  enums:
    - /current_clause/route
    - /current_clause/intent
    - /current_clause/execution_state
    - /current_clause/bindings/time/canonical_scope
    - /analysis_plan/hypotheses/*/validation_check/comparison
  aliases:
    /current_clause/bindings/time/canonical_scope:
      MTD: CURRENT_MONTH_TO_DATE
      QTD: CURRENT_QUARTER_TO_DATE
      YTD: CURRENT_YEAR_TO_DATE
  time_windows:
    /current_clause/bindings/time: {scope: canonical_scope, start: start_date, end: end_date}
  resolvers:
    /current_clause/bindings/metric: ontology.yaml#metrics
    /current_clause/bindings/dimensions/*: ontology.yaml#dimensions
    /current_clause/bindings/filters/*/dimension: ontology.yaml#dimensions
    /requested_outputs/*/metric: ontology.yaml#metrics
    /analysis_plan/hypotheses/*/validation_check/metric: ontology.yaml#metrics
  composed: [/analysis_plan/hypotheses/*/validation_check/success_condition]

  micro_patch:
    allow:
      - /current_clause/bindings/time/canonical_scope
      - /analysis_plan/hypotheses/*/validation_check
    # Code may respell these, and tier 3 may reconsider two of them. A small model may do neither.
    locked:
      - /current_clause/route
      - /current_clause/intent
      - /current_clause/execution_state
      - /current_clause/bindings/metric
      - /current_clause/bindings/dimensions
      - /current_clause/bindings/filters
      - /requested_outputs
    max_operations: 4
    max_attempts: 2

  reconsider:
    allow:
      - /current_clause/route
      - /current_clause/execution_state
      - /current_clause/bindings/time/canonical_scope
      - /analysis_plan/hypotheses/*/validation_check
    failing_only: true
    guards: []  # a route is the primary model's own judgement, which no text states
    max_attempts: 1

  budget: {calls: 12, seconds: 180}
