# Microsoft's Playwright server. Clicking and typing act on a site, and are left to the entries
# that follow, as are the tools that run JavaScript.
capabilities:
  - tool: [browser_console_messages, browser_network_request, browser_network_requests, browser_snapshot, browser_take_screenshot]
    args: { filename: { present: false } }
    decision: allow
  - tool: [browser_navigate, browser_tab_new]
    args: { url: { regex: '(?i)^(https?://|about:blank$|(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:[0-9]+)?(/|$))' } }
    decision: allow
  - tool: browser_tabs
    args: { url: { present: false } }
    decision: allow
  - tool:
      - browser_close
      - browser_find
      - browser_hover
      - browser_navigate_back
      - browser_navigate_forward
      - browser_resize
      - browser_tab_list
      - browser_tab_select
      - browser_wait_for
    decision: allow
