// The shapes of docs/server/api.md.

export interface Position {
  line: number;
  column: number;
}

export interface Problem {
  kind: string;
  message: string;
  hint?: string;
  position?: Position;
}

export interface User {
  name: string;
  is_admin: boolean;
}

export interface Column {
  name: string;
  type: string;
}

export interface Item {
  kind: 'catalog' | 'schema' | 'table' | 'view' | 'column';
  name: string;
  schema?: string | null;
  table?: string | null;
  sql: string;
  detail?: string | null;
}

export interface Listing {
  items: Item[];
  snapshot_at?: string | null;
  has_more?: boolean;
}

export interface OptionField {
  key: string;
  label: string;
  kind: 'text' | 'credential' | 'url' | 'flag' | 'duration';
  group: string;
  help: string;
  required: boolean;
  is_address: boolean;
  choices: string[];
}

export interface CatalogType {
  type: string;
  title: string;
  location: { label: string; example: string; required: boolean } | null;
  fields: OptionField[];
  logins: { type: string; title: string; fields: OptionField[] }[];
}

export interface Schedule {
  cron: string;
  time_zone: string;
  schemas: string[] | null;
  max_snapshot_age: string | null;
}

export interface Run {
  id: number;
  status: 'running' | 'succeeded' | 'failed';
  trigger: 'create' | 'edit' | 'manual' | 'scheduled';
  user: string | null;
  schemas: string[] | null;
  started_at: string;
  finished_at: string | null;
  progress: Record<'schemas_done' | 'schemas' | 'tables_done' | 'tables', number>;
  changes: Record<'added' | 'dropped' | 'changed' | 'added_schemas' | 'dropped_schemas', string[]>;
  counts: Record<'added' | 'dropped' | 'changed', number>;
  warnings: string[];
  error: string | null;
}

export type OptionValue = string | boolean | number;

export interface Catalog {
  id: string;
  name: string;
  type: string;
  origin: 'registered' | 'toml';
  location: string | null;
  options: Record<string, OptionValue>;
  credentials: string[];
  schemas: string[] | null;
  refresh: Schedule | null;
  status: 'ready' | 'refreshing' | 'error';
  error: string | null;
  last_refresh: Run | null;
  next_refresh: string | null;
  snapshot: { taken_at: string; schemas: number; tables: number } | null;
}

export interface ConnectionChanges {
  type?: string;
  location?: string;
  options?: Record<string, OptionValue | null>;
}

export interface CatalogChanges extends ConnectionChanges {
  name?: string;
  schemas?: string[] | null;
  refresh?: Schedule | null;
}

export interface TestReport {
  ok: boolean;
  steps: { name: string; ok: boolean; message: string }[];
  schemas: string[];
}
