-- Times are milliseconds since the Unix epoch. A `body` is JSON.

CREATE TABLE servers (
    id       INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    baseline INTEGER NOT NULL DEFAULT 0,
    seen     INTEGER NOT NULL
);

-- The server's instructions are the tool with the empty name.
CREATE TABLE tools (
    server  INTEGER NOT NULL REFERENCES servers ON DELETE CASCADE,
    name    TEXT NOT NULL,
    current BLOB NOT NULL,
    blocked INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (server, name)
) WITHOUT ROWID;

CREATE TABLE definitions (
    server      INTEGER NOT NULL,
    tool        TEXT NOT NULL,
    digest      BLOB NOT NULL,
    acceptance  INTEGER NOT NULL, -- 0 unaccepted, 1 observed, 2 approved
    vouched     INTEGER NOT NULL DEFAULT 0,
    is_distinct INTEGER NOT NULL DEFAULT 0,
    rank        INTEGER NOT NULL, -- rises within a tool each time that a definition is added or accepted
    flags       TEXT NOT NULL,
    body        TEXT NOT NULL,
    UNIQUE (server, tool, digest),
    FOREIGN KEY (server, tool) REFERENCES tools ON DELETE CASCADE
);

-- The servers that each run of a client has listed.
CREATE TABLE rosters (
    run     TEXT NOT NULL,
    server  INTEGER NOT NULL REFERENCES servers ON DELETE CASCADE,
    expires INTEGER NOT NULL,
    PRIMARY KEY (run, server)
) WITHOUT ROWID;

CREATE TABLE requests (
    id          TEXT NOT NULL,
    client      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state       TEXT NOT NULL, -- pending, allowed or denied
    run         TEXT,          -- set when only this run may spend the answer
    approver    TEXT NOT NULL DEFAULT '',
    expires     INTEGER NOT NULL,
    body        TEXT NOT NULL
);

CREATE TABLE grants (id TEXT NOT NULL, expires INTEGER, body TEXT NOT NULL);

CREATE TABLE stops (body TEXT PRIMARY KEY, since INTEGER NOT NULL, reason TEXT) WITHOUT ROWID;

CREATE TABLE marks (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    run      TEXT NOT NULL,
    key      TEXT NOT NULL,
    source   TEXT NOT NULL,
    passage  TEXT NOT NULL,
    expires  INTEGER NOT NULL,
    UNIQUE (run, key)
);

CREATE TABLE counters (key TEXT PRIMARY KEY, total INTEGER NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID;
