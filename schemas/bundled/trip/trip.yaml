version: 1
name: trip
description: A trip plan in which every value is the primary model's own.
model: micropatch.schemas.bundled.trip.model:TripPlan

# No defaults and no casts. The model is told each failing path, never what to put there.
repair:
  framing: true
  reconsider:
    allow: [/destination, /nights, /travellers, /activities]
    failing_only: true
    guards: []  # a plan is the model's to make up, so no request need state it
    max_attempts: 2
