// The connection as it is being edited, and how that differs from what is stored.

import type { Catalog, CatalogType, ConnectionChanges, OptionField, OptionValue } from '../../api/types';

/** The choice of login that names a shared secret. */
export const SHARED_SECRET = 'secret';

/** The options that do not bear on whether the catalog can be reached. */
const UNTESTED_KEYS = ['read_only', 'max_staleness'];

export interface Connection {
  type: CatalogType;
  /** What is stored, if that is of this type. */
  saved?: Catalog;
  location: string;
  /** The type of a login, `SHARED_SECRET`, or empty for none. */
  login: string;
  values: Partial<Record<string, string>>;
  /** What is to become of stored credentials. Those that are not here are kept. */
  fates: Partial<Record<string, Fate>>;
}

export type Fate = 'keep' | 'replace' | 'remove';

export function loginsOf(type: CatalogType): CatalogType['logins'] {
  const fields = type.fields.filter((field) => field.group === SHARED_SECRET);
  return fields.length ? [...type.logins, { type: SHARED_SECRET, title: 'Shared secret', fields }] : type.logins;
}

const storedKeys = (saved?: Catalog): string[] =>
  saved ? [...Object.keys(saved.options), ...saved.credentials.filter((key) => key !== 'location')] : [];

/** The fields of the type and of one login, each key once. */
function listedFields(type: CatalogType, login: string): OptionField[] {
  const own = type.fields.filter((field) => field.group !== SHARED_SECRET);
  const ofLogin = loginsOf(type).find((each) => each.type === login)?.fields ?? [];
  return [...own, ...ofLogin.filter((field) => !own.some(({ key }) => key === field.key))];
}

/** The login that explains the most stored keys, and of those the one that lacks the fewest required ones. */
function storedLogin(type: CatalogType, saved?: Catalog): string {
  const keys = storedKeys(saved);
  const ranked = ['', ...loginsOf(type).map((login) => login.type)].map((login) => {
    const fields = listedFields(type, login);
    const known = fields.filter(({ key }) => keys.includes(key)).length;
    return { login, known, lacking: fields.filter(({ key, required }) => required && !keys.includes(key)).length };
  });
  return ranked.sort((a, b) => b.known - a.known || a.lacking - b.lacking)[0]?.login ?? '';
}

export function connectionOf(type: CatalogType, catalog?: Catalog): Connection {
  const saved = catalog?.type === type.type ? catalog : undefined;
  const values = Object.fromEntries(Object.entries(saved?.options ?? {}).map(([key, value]) => [key, String(value)]));
  return { type, saved, location: saved?.location ?? '', login: storedLogin(type, saved), values, fates: {} };
}

/** With a field for each stored key that the server's form does not list. */
export function fieldsOf({ type, saved, login }: Connection): OptionField[] {
  const fields = listedFields(type, login);
  const listed = new Set([...fields, ...listedFields(type, storedLogin(type, saved))].map(({ key }) => key));
  const unlisted = storedKeys(saved).filter((key) => !listed.has(key));
  return fields.concat(
    unlisted.map((key) => ({
      key,
      label: key,
      kind: saved?.credentials.includes(key) ? 'credential' : 'text',
      group: 'other',
      help: '',
      required: false,
      is_address: false,
      choices: [],
    })),
  );
}

/** The server keeps a credential only for the address that it was given for. */
export function hasMoved(connection: Connection): boolean {
  const { type, saved, location, values } = connection;
  if (!saved) return false;
  const fields = fieldsOf(connection);
  const valueOf = (key: string) => (fields.some((field) => field.key === key) ? (values[key] ?? '').trim() : '');
  const addresses = [...fields, ...listedFields(type, storedLogin(type, saved))].filter((field) => field.is_address);
  return (
    location.trim() !== (saved.location ?? '') ||
    addresses.some(({ key }) => valueOf(key) !== String(saved.options[key] ?? ''))
  );
}

/** Nothing for a key that is not a stored credential. */
export function fateOf(connection: Connection, key: string): Fate | undefined {
  if (!connection.saved?.credentials.includes(key)) return undefined;
  const fate = connection.fates[key] ?? 'keep';
  return fate === 'keep' && hasMoved(connection) ? 'replace' : fate;
}

function optionChanges(connection: Connection): Record<string, OptionValue | null> {
  const { saved, values } = connection;
  const fields = fieldsOf(connection);
  const changes: Record<string, OptionValue | null> = {};
  for (const key of storedKeys(saved)) {
    if (!fields.some((field) => field.key === key)) changes[key] = null;
  }
  for (const { key, kind } of fields) {
    const fate = fateOf(connection, key);
    const text = kind === 'credential' ? (values[key] ?? '') : (values[key] ?? '').trim();
    if (fate === 'remove') changes[key] = null;
    else if (fate === 'replace') changes[key] = text;
    else if (fate === 'keep' || text === String(saved?.options[key] ?? '')) continue;
    else if (text === '') changes[key] = null;
    else changes[key] = kind === 'flag' ? text === 'true' : text;
  }
  return changes;
}

export function changesOf(connection: Connection): ConnectionChanges {
  const { type, saved } = connection;
  const [location, options] = [connection.location.trim(), optionChanges(connection)];
  return {
    ...(!saved && { type: type.type }),
    ...((!saved || location !== (saved.location ?? '')) && { location }),
    ...(Object.keys(options).length > 0 && { options }),
  };
}

/** Equal for two connections if a test of one holds for the other, and empty if the stored one needs no new test. */
export function testedPartOf(connection: Connection): string {
  const { options = {}, ...address } = changesOf(connection);
  const tested = [
    ...Object.entries(address),
    ...Object.entries(options).filter(([key]) => !UNTESTED_KEYS.includes(key)),
  ];
  return tested.length ? JSON.stringify(tested) : '';
}
