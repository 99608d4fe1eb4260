# GitHub's server, and the reference server that came before it.
capabilities:
  # Anyone can write an issue, a comment or a pull request.
  - tool: "{get,list,search}_*{issue,pull_request,discussion,notification,gist}*"
    labels: untrusted
  - { tool: [issue_read, pull_request_read], labels: untrusted }
  # A call does not say whether its repository is private, so all contents count as private.
  - tool: [get_commit, get_file_contents, get_job_logs, get_repository_tree, search_code]
    labels: private
  - { tool: "{get,list}_*_{alert,alerts}", labels: private }
  - { effect: write, labels: outward }

  # An alert of secret scanning holds the secret, and `secret_redaction` masks it.
  - { tool: [get_secret_scanning_alert, list_secret_scanning_alerts], decision: allow }
  - { effect: read, decision: allow }
