# The reference git server.
capabilities:
  # The server hands these values to git, where `--output=FILE` in place of a revision writes a file.
  - tool:
      - git_add
      - git_branch
      - git_checkout
      - git_create_branch
      - git_diff
      - git_diff_staged
      - git_diff_unstaged
      - git_init
      - git_log
      - git_reset
      - git_show
      - git_status
    args: { "**": { glob: "-*" } }
    decision: deny
    reason: git would take a value that starts with a dash as an option
  - tool: [git_branch, git_diff, git_diff_staged, git_diff_unstaged, git_log, git_show, git_status]
    decision: allow
