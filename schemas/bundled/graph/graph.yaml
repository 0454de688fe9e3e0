version: 1
name: graph
description: People and films, and the typed edges between them.
schema: graph.schema.json
references:
  /edges/*/subject: /entities/*
  /edges/*/object: /entities/*
rules:
  - micropatch.schemas.bundled.graph.rules:entities_match_the_source
  - micropatch.schemas.bundled.graph.rules:entities_are_distinct
  - micropatch.schemas.bundled.graph.rules:edges_are_distinct
  - micropatch.schemas.bundled.graph.rules:edges_fit_their_ends
  - micropatch.schemas.bundled.graph.rules:loose_edges_have_support

repair:
  framing: true
  enums: [/entities/*/type, /edges/*/predicate]
  restore: {/entities/*: /source/entities}
  # A predicate is never forced: that it is the only one to fit does not make it true.
  forced: [/entities/*/type]
  drop:
    /entities/*: [duplicate_entity]
    /edges/*: [unsupported_edge]

  micro_patch:
    allow: [/edges/*/predicate, /entities/*/type]
    # Which things an edge joins, and what they are called, is identity.
    locked: [/edges/*/id, /edges/*/subject, /edges/*/object, /entities/*/label]
    max_operations: 4
    max_attempts: 8

  # No tier 3: writing a whole graph again costs by its size, and has no more evidence to go on.
  budget: {calls: 64, seconds: 300}
