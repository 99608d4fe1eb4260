# Supabase's server.
capabilities:
  - tool:
      - generate_typescript_types
      - get_advisors
      - get_anon_key
      - get_cost
      - get_edge_function
      - get_logs
      - get_organization
      - get_project
      - get_project_url
      - get_publishable_keys
      - get_storage_config
      - list_branches
      - list_edge_functions
      - list_extensions
      - list_migrations
      - list_organizations
      - list_projects
      - list_storage_buckets
      - list_tables
      - search_docs
    decision: allow

  # One SELECT that calls only well-known functions, since any other function could write. It may
  # not name tables or columns of credentials. All other SQL is left to the entries that follow.
  - tool: execute_sql
    args:
      query:
        regex: |-
          (?xi) ^ \s* (select|with) \s
          ( [^(;]
          | [,=<>+*] (\s* \()+
          | ( [\s,=<>]
              ( ( select|from|join|where|having|on|using|and|or|not|in|as|any|all|exists|over|filter
                | count|sum|avg|min|max|round|abs|cast|coalesce|nullif|lower|upper|length|now
                | date|date_trunc|extract|to_char|array_agg|string_agg|json_agg|row_number|rank
                ) \s* \( \s* )+
            )
          )* ;? \s* $
        not:
          regex: |-
            (?xi) -- | /\* | u& | token | secret | passw | credential | api_?key | vault
            | (^|[^a-z_]) (insert|update|delete|merge|into|auth) ([^a-z_]|$)
    decision: allow
