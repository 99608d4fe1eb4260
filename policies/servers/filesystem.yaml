# The reference filesystem server. Tools that write are left to the entries that follow.
capabilities:
  - tool:
      - directory_tree
      - get_file_info
      - list_allowed_directories
      - list_directory
      - list_directory_with_sizes
      - read_file
      - read_media_file
      - read_multiple_files
      - read_text_file
      - search_files
    decision: allow
