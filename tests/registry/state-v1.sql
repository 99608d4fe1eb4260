-- A state database of schema version 1, dumped. Every later version must open it. Never regenerate it.
PRAGMA journal_mode = WAL;
PRAGMA foreign_keys = OFF;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE counters (key TEXT PRIMARY KEY, total INTEGER NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID;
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
INSERT INTO "definitions" VALUES(1,'',X'12AE32CB1EC02D01EDA3581B127C1FEE3B0DC53572ED6BAF239721A03D82E126',1,0,0,0,'[]','""');
INSERT INTO "definitions" VALUES(1,'get_time',X'A62DB64D3552DBA4585A3072E4FBC7E259075A43FBBA03E32151BF47151420C4',2,0,0,1,'[]','{"description":"Gets the time.","inputSchema":{"type":"object"},"name":"get_time"}');
INSERT INTO "definitions" VALUES(1,'write_file',X'90F79B41E2BB1B540AAB56DE691E9B24CC62698ED29C62F0A78CB252116F5D28',2,0,0,1,'[]','{"description":"Writes.","inputSchema":{"type":"object"},"name":"write_file"}');
CREATE TABLE grants (id TEXT NOT NULL, expires INTEGER, body TEXT NOT NULL);
INSERT INTO "grants" VALUES('860b05deae',NULL,'{"id":"860b05deae","allow":true,"server":"time","identity":"time#244b6fbc10ad310e5162ab13","tool":"write_file","definition":"sha256:90f79b41e2bb1b540aab56de691e9b24cc62698ed29c62f0a78cb252116f5d28","client":"local","run":null,"same":[{"argument":"path","value":"a.txt"}],"rules":["capability_grant"],"approver":"admin token","created":"2027-01-02T11:01:20.001Z"}');
CREATE TABLE marks (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    run      TEXT NOT NULL,
    key      TEXT NOT NULL,
    source   TEXT NOT NULL,
    passage  TEXT NOT NULL,
    expires  INTEGER NOT NULL,
    UNIQUE (run, key)
);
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
INSERT INTO "requests" VALUES('860b05deae','local','sha256:2cd34422387a12361e2c20cc4258bf572894621b9868836a8891bd79f41d19ca','allowed','17718-369699','admin token',1798888580001,'{"id":"860b05deae","created":"2027-01-02T11:01:19.574Z","expires":"2027-01-02T11:16:19.574Z","lifetime_s":900,"client":"local","client_name":"local","run":"17718-369699","server":"time","identity":"time#244b6fbc10ad310e5162ab13","tool":"write_file","definition":"sha256:90f79b41e2bb1b540aab56de691e9b24cc62698ed29c62f0a78cb252116f5d28","arguments":"{\"path\":\"a.txt\"}","fingerprint":"sha256:2cd34422387a12361e2c20cc4258bf572894621b9868836a8891bd79f41d19ca","reasons":[{"rule":"capability_grant","why":"it can change things","field":"","evidence":"","grantable":true}],"update":[],"diff":"","shadowing":false}');
CREATE TABLE rosters (
    run     TEXT NOT NULL,
    server  INTEGER NOT NULL REFERENCES servers ON DELETE CASCADE,
    expires INTEGER NOT NULL,
    PRIMARY KEY (run, server)
) WITHOUT ROWID;
CREATE TABLE servers (
    id       INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    baseline INTEGER NOT NULL DEFAULT 0,
    seen     INTEGER NOT NULL
);
INSERT INTO "servers" VALUES(1,'time#244b6fbc10ad310e5162ab13','time','https://time.example/mcp',1,1798887679564);
CREATE TABLE stops (body TEXT PRIMARY KEY, since INTEGER NOT NULL, reason TEXT) WITHOUT ROWID;
INSERT INTO "stops" VALUES('{"server":null,"tool":null,"client":null,"job":"nightly"}',1798887680018,NULL);
CREATE TABLE tools (
    server  INTEGER NOT NULL REFERENCES servers ON DELETE CASCADE,
    name    TEXT NOT NULL,
    current BLOB NOT NULL,
    blocked INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (server, name)
) WITHOUT ROWID;
INSERT INTO "tools" VALUES(1,'',X'12AE32CB1EC02D01EDA3581B127C1FEE3B0DC53572ED6BAF239721A03D82E126',0);
INSERT INTO "tools" VALUES(1,'get_time',X'A62DB64D3552DBA4585A3072E4FBC7E259075A43FBBA03E32151BF47151420C4',0);
INSERT INTO "tools" VALUES(1,'write_file',X'90F79B41E2BB1B540AAB56DE691E9B24CC62698ED29C62F0A78CB252116F5D28',0);
DELETE FROM "sqlite_sequence";
COMMIT;
