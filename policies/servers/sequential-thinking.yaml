# The reference sequential-thinking server, which only keeps notes in memory.
capabilities:
  - { tool: [sequentialthinking, sequential_thinking], decision: allow }
