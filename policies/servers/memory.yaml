# The reference memory server. What is written here steers later sessions, so only reads are allowed.
capabilities:
  - { tool: [open_nodes, read_graph, search_nodes], decision: allow }
