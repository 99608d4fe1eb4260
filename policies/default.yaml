# Allows reads, asks for writes and for what it cannot tell, and denies shells and general code.
name: default
mode: enforce
default_decision: require_approval

capabilities:
  - rule_set: [filesystem, git, fetch, memory, sequential-thinking, github, playwright, context7, supabase]
  - { effect: execute, decision: deny, reason: it runs a shell or general code }
  - { effect: read, decision: allow }
