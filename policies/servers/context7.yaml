# Context7, which looks up the documentation of libraries.
capabilities:
  - { tool: [get-library-docs, query-docs, resolve-library-id], decision: allow }
