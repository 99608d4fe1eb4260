# Your Ravelin policy. Running gateways reload it when you save, and `ravelin lint` checks it.
# As it stands, it allows reads, asks before writes and denies shells.
name: personal
extends: default

# The first entry that matches a call decides it, and these come before those of `default`.
# capabilities:
#   - { server: github, tool: create_issue, args: { owner: { in: [acme] } }, decision: allow }
#   - { server: database, effect: write, decision: deny, reason: agents only read it }

# rules:
#   resource_guard: { fs_allow: ["~/src"] }
