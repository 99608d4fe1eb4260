//! The words that effects are inferred from.

pub const CONJUNCTIONS: &[&str] = &["and", "or", "then"];

/// Verbs that look at something, or compute an answer.
#[rustfmt::skip]
pub const READS: &[&str] = &[
    "analyse", "analyze", "browse", "calculate", "check", "compare", "count", "decode", "describe",
    "diff", "discover", "divide", "echo", "encode", "estimate", "explain", "explore", "fetch",
    "find", "get", "glob", "grep", "head", "inspect", "list", "look", "lookup", "ls", "multiply",
    "parse", "peek", "ping", "preview", "query", "read", "recall", "retrieve", "search", "show",
    "stat", "subtract", "sum", "summarise", "summarize", "tail", "think", "translate", "validate",
    "view", "whoami",
];

/// Verbs that change something, but are as often nouns: `get_post`, `list_open_orders`.
#[rustfmt::skip]
pub const WRITES: &[&str] = &[
    "abort", "accept", "add", "apply", "approve", "archive", "assign", "attach", "backup", "block",
    "book", "build", "buy", "cancel", "change", "checkout", "clear", "click", "clone", "close",
    "comment", "commit", "complete", "configure", "confirm", "connect", "copy", "deploy", "disable",
    "disconnect", "dismiss", "download", "drag", "drop", "enable", "export", "fill", "fork",
    "forward", "import", "init", "initialize", "install", "invite", "link", "lock", "login",
    "logout", "make", "manage", "mark", "merge", "migrate", "mint", "mount", "open", "order",
    "patch", "pause", "pay", "pin", "place", "post", "press", "publish", "push", "put", "rebase",
    "record", "refund", "register", "reject", "release", "reply", "reset", "restart", "restore",
    "resume", "revert", "rollback", "save", "schedule", "sell", "set", "share", "sign", "stage",
    "stake", "stop", "store", "subscribe", "swap", "switch", "sync", "toggle", "transfer", "type",
    "undo", "update", "upgrade", "upload", "vote", "withdraw",
];

/// Verbs that change something wherever they stand in a name.
#[rustfmt::skip]
pub const ALWAYS_WRITES: &[&str] = &[
    "append", "create", "delete", "destroy", "edit", "erase", "grant", "insert", "kill", "mkdir",
    "modify", "move", "overwrite", "purge", "remove", "rename", "replace", "revoke", "rm", "send",
    "submit", "terminate", "truncate", "uninstall", "unlink", "upsert", "wipe", "write",
];

/// Verbs that set something going: code if the name says so, and otherwise a write.
#[rustfmt::skip]
pub const RUNS: &[&str] = &[
    "eval", "exec", "execute", "invoke", "launch", "run", "spawn", "start", "trigger",
];

/// Verbs that mean code unless the name says otherwise.
pub const EXECS: &[&str] = &["eval", "exec"];

#[rustfmt::skip]
pub const SHELLS: &[&str] = &[
    "applescript", "bash", "interpreter", "osascript", "powershell", "pwsh", "repl", "sh", "shell",
    "subprocess", "zsh",
];

#[rustfmt::skip]
pub const CODE: &[&str] = &[
    "binary", "cell", "cmd", "code", "command", "commands", "javascript", "js", "jupyter",
    "kubectl", "lua", "node", "perl", "php", "process", "program", "py", "python", "ruby", "script",
    "scripts", "snippet", "ssh", "terminal", "typescript",
];

#[rustfmt::skip]
pub const FILLERS: &[&str] = &[
    "arbitrary", "cli", "local", "remote", "system", "tool",
];

/// Programs whose commands are a fixed menu: `execute_editor_command`.
pub const APPS: &[&str] = &["browser", "editor", "menu", "slash", "user"];

/// Where `evaluate` means JavaScript.
pub const PAGES: &[&str] = &["browser", "chrome", "page", "playwright", "puppeteer"];

/// Things that are run without being general code.
pub const DATA: &[&str] = &["cypher", "graphql", "query", "sql", "statement", "workflow"];

/// Nouns that make a read of a name without a verb: `git_status`.
#[rustfmt::skip]
pub const REPORTS: &[&str] = &[
    "details", "docs", "documentation", "forecast", "health", "help", "history", "info", "logs",
    "metadata", "overview", "statistics", "stats", "status", "summary", "version",
];

#[rustfmt::skip]
pub const CREDENTIALS: &[&str] = &[
    "apikey", "cookie", "cookies", "credential", "credentials", "creds", "env", "keychain",
    "mnemonic", "passphrase", "passwd", "password", "passwords", "printenv", "secret", "secrets",
];

#[rustfmt::skip]
pub const KEY_KINDS: &[&str] = &[
    "access", "admin", "api", "auth", "bearer", "encryption", "master", "oauth", "private",
    "refresh", "service", "session", "signing", "ssh",
];

pub const HTTP_METHODS: &[&str] = &["head", "mkcol", "options", "proppatch", "trace"];

#[rustfmt::skip]
pub const SQL_OBJECTS: &[&str] = &[
    "database", "extension", "function", "index", "procedure", "role", "schema", "table", "trigger",
    "user", "view",
];

/// The first and last words of an argument that says where to save: `output_path`, `saveTo`.
#[rustfmt::skip]
pub const SAVES: &[&str] = &[
    "dest", "destination", "download", "export", "out", "output", "save", "write",
];

#[rustfmt::skip]
pub const PLACES: &[&str] = &[
    "as", "dir", "directory", "file", "filename", "filepath", "folder", "location", "path", "to",
];
