CREATE TABLE catalogs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- One from the configuration file has a row for the sake of its snapshot and its runs.
    is_registered INTEGER NOT NULL,
    -- JSON, without credentials.
    settings TEXT NOT NULL,
    -- A nonce and AES-256-GCM over a JSON object, with `settings` as the associated data. For one from the
    -- configuration file, over a digest of its credentials.
    credentials BLOB,
    -- NULL while it has no snapshot.
    listed_at TEXT,
    failure_log TEXT
) STRICT;

CREATE TABLE schemas (
    catalog INTEGER NOT NULL REFERENCES catalogs ON DELETE CASCADE,
    -- A JSON array of its levels.
    name TEXT NOT NULL,
    taken_at TEXT,
    refusal TEXT,
    PRIMARY KEY (catalog, name)
) STRICT;

CREATE TABLE tables (
    catalog INTEGER NOT NULL,
    schema TEXT NOT NULL,
    name TEXT NOT NULL,
    -- JSON, and its columns again as an Arrow IPC schema.
    description TEXT NOT NULL,
    fields BLOB NOT NULL,
    PRIMARY KEY (catalog, schema, name),
    FOREIGN KEY (catalog, schema) REFERENCES schemas ON DELETE CASCADE
) STRICT;

CREATE TABLE runs (
    catalog INTEGER NOT NULL REFERENCES catalogs ON DELETE CASCADE,
    id INTEGER NOT NULL,
    -- JSON.
    run TEXT NOT NULL,
    PRIMARY KEY (catalog, id)
) STRICT;
