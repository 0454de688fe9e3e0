"""What things are: issues, patches, policies, contract types, outcomes and events."""
