-- The columns that tools ask for. Whatever Lakemoor has no notion of keeps its default.
CREATE TABLE pg_database (
  oid INTEGER PRIMARY KEY, datname TEXT, datdba INTEGER DEFAULT 10, encoding INTEGER DEFAULT 6,
  datlocprovider TEXT DEFAULT 'c', datistemplate BOOLEAN DEFAULT false, datallowconn BOOLEAN DEFAULT true,
  datconnlimit INTEGER DEFAULT -1, dattablespace INTEGER DEFAULT 0, datcollate TEXT DEFAULT 'C', datctype TEXT DEFAULT 'C',
  daticulocale TEXT, daticurules TEXT, datacl TEXT);
CREATE TABLE pg_namespace (oid INTEGER PRIMARY KEY, nspname TEXT, nspowner INTEGER DEFAULT 10, nspacl TEXT);
CREATE TABLE pg_class (
  oid INTEGER PRIMARY KEY, relname TEXT, relnamespace INTEGER, relkind TEXT, reltype INTEGER DEFAULT 0,
  reloftype INTEGER DEFAULT 0, relowner INTEGER DEFAULT 10, relam INTEGER DEFAULT 0, relfilenode INTEGER DEFAULT 0,
  reltablespace INTEGER DEFAULT 0, relpages INTEGER DEFAULT 0, reltuples REAL DEFAULT -1, reltoastrelid INTEGER DEFAULT 0,
  relhasindex BOOLEAN DEFAULT false, relisshared BOOLEAN DEFAULT false, relpersistence TEXT DEFAULT 'p',
  relchecks INTEGER DEFAULT 0, relhasrules BOOLEAN DEFAULT false, relhastriggers BOOLEAN DEFAULT false,
  relhassubclass BOOLEAN DEFAULT false, relrowsecurity BOOLEAN DEFAULT false, relforcerowsecurity BOOLEAN DEFAULT false,
  relispopulated BOOLEAN DEFAULT true, relreplident TEXT DEFAULT 'd', relispartition BOOLEAN DEFAULT false,
  relacl TEXT, reloptions TEXT, relpartbound TEXT);
CREATE TABLE pg_attribute (
  attrelid INTEGER, attnum INTEGER, attname TEXT, atttypid INTEGER, attlen INTEGER, atttypmod INTEGER, attndims INTEGER,
  attnotnull BOOLEAN, atthasdef BOOLEAN, attstorage TEXT DEFAULT 'p', attcompression TEXT DEFAULT '',
  attidentity TEXT DEFAULT '', attgenerated TEXT DEFAULT '', attisdropped BOOLEAN DEFAULT false,
  attislocal BOOLEAN DEFAULT true, attinhcount INTEGER DEFAULT 0, attstattarget INTEGER DEFAULT -1,
  attcollation INTEGER DEFAULT 0, attacl TEXT, attoptions TEXT, attfdwoptions TEXT, PRIMARY KEY (attrelid, attnum));
CREATE TABLE pg_attrdef (adrelid INTEGER, adnum INTEGER, adbin TEXT, oid INTEGER, PRIMARY KEY (adrelid, adnum));
CREATE TABLE pg_description (
  objoid INTEGER, objsubid INTEGER, description TEXT, classoid INTEGER DEFAULT 1259, PRIMARY KEY (objoid, objsubid));
CREATE TABLE pg_type (
  oid INTEGER PRIMARY KEY, typname TEXT, typlen INTEGER, typcategory TEXT, typelem INTEGER, typarray INTEGER, typinput TEXT,
  typnamespace INTEGER DEFAULT 11, typowner INTEGER DEFAULT 10, typtype TEXT DEFAULT 'b', typisdefined BOOLEAN DEFAULT true,
  typdelim TEXT DEFAULT ',', typrelid INTEGER DEFAULT 0, typnotnull BOOLEAN DEFAULT false, typbasetype INTEGER DEFAULT 0,
  typtypmod INTEGER DEFAULT -1, typndims INTEGER DEFAULT 0, typcollation INTEGER DEFAULT 0, typdefault TEXT, typacl TEXT);
CREATE TABLE pg_roles (
  oid INTEGER PRIMARY KEY, rolname TEXT, rolsuper BOOLEAN, rolinherit BOOLEAN DEFAULT true,
  rolcreaterole BOOLEAN DEFAULT false, rolcreatedb BOOLEAN DEFAULT false, rolcanlogin BOOLEAN DEFAULT true,
  rolreplication BOOLEAN DEFAULT false, rolconnlimit INTEGER DEFAULT -1, rolvaliduntil TEXT, rolbypassrls BOOLEAN DEFAULT false);
CREATE TABLE pg_settings (name TEXT COLLATE NOCASE, setting TEXT);

CREATE VIEW pg_user AS SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM pg_roles;
CREATE VIEW pg_tables AS
  SELECT nspname AS schemaname, relname AS tablename, rolname AS tableowner
  FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, pg_roles WHERE relkind = 'r';
CREATE VIEW pg_views AS
  SELECT nspname AS schemaname, relname AS viewname, rolname AS viewowner, NULL AS definition
  FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, pg_roles WHERE relkind = 'v';
