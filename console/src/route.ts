import { Store } from './store';

export type Route = { page: 'workbench' | 'catalogs' | 'create' } | { page: 'catalog' | 'edit'; id: string };

export const links = {
  workbench: '#/',
  catalogs: '#/catalogs',
  // Not under /catalogs, where "new" would be a catalog's id.
  create: '#/new-catalog',
  catalog: (id: string) => `#/catalogs/${encodeURIComponent(id)}`,
  edit: (id: string) => `${links.catalog(id)}/edit`,
};

export function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function parse(hash: string): Route {
  if (hash === links.catalogs) return { page: 'catalogs' };
  if (hash === links.create) return { page: 'create' };
  const [, id, edit] = /^#\/catalogs\/([^/]+)(\/edit)?$/.exec(hash) ?? [];
  return id ? { page: edit ? 'edit' : 'catalog', id: decoded(id) } : { page: 'workbench' };
}

export const route = new Store(parse(location.hash));
addEventListener('hashchange', () => route.set(parse(location.hash)));

export function navigate(link: string): void {
  location.hash = link;
}
