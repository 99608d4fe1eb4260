# Only approved definitions can be called. Reads are allowed, writes ask, and the rest is denied.
name: strict
mode: enforce
default_decision: deny

capabilities:
  - rule_set: [filesystem, git, fetch, memory, sequential-thinking, github, playwright, context7, supabase]
  - { effect: read, decision: allow }
  - { effect: write, decision: require_approval, labels: outward }

  # Once a client has read both a stranger's text and the user's own data, a call that could carry
  # the data out asks, whatever was granted. A call that is given a URL is always outward.
  - { args: { url: { present: true } }, labels: untrusted }
  - effect: read
    tool: "*{[Ii]ssue,[Cc]omment,[Mm]ail,[Ii]nbox,[Mm]essage,[Tt]icket,[Tt]hread,[Ww]eb,[Ff]etch}*"
    labels: untrusted
  - { effect: read, args: { url: { present: false } }, labels: private }

methods:
  sampling/createMessage: require_approval

rules:
  capability_grant: { approved_only: true }
  shadowing: { ask_same_name: true }
  arg_exfiltration: { personal_data: true }
  resource_guard: { confine: true }
