# The reference fetch server. Like any call that is given a URL, a fetch is outward.
capabilities:
  - { tool: fetch, decision: allow }
