import { request, send } from './http';
import type { Catalog, CatalogChanges, CatalogType, ConnectionChanges, Listing, Run, TestReport } from './types';

const pathOf = (id: string) => `/catalogs/${encodeURIComponent(id)}`;

export const listTypes = (signal: AbortSignal) => request<CatalogType[]>('GET', '/catalog-types', { signal });

export const listCatalogs = (signal: AbortSignal) => request<Catalog[]>('GET', '/catalogs', { signal });

export const getCatalog = (id: string, signal: AbortSignal) => request<Catalog>('GET', pathOf(id), { signal });

export const listRuns = (id: string, signal: AbortSignal) =>
  request<Run[]>('GET', `${pathOf(id)}/refreshes`, { signal });

export const createCatalog = (body: CatalogChanges) => request<Catalog>('POST', '/catalogs', { body });

export const editCatalog = (id: string, body: CatalogChanges) => request<Catalog>('PATCH', pathOf(id), { body });

export const deleteCatalog = (id: string) => send('DELETE', pathOf(id));

export const refreshCatalog = (id: string, schemas: string[] | null) =>
  request<Catalog>('POST', `${pathOf(id)}/refresh`, { body: schemas ? { schemas } : {} });

export const fetchLog = async (id: string) => (await send('GET', `${pathOf(id)}/log`)).blob();

/** With an id, it tests that catalog as it would be after the changes. */
export const testConnection = (id: string | undefined, body: ConnectionChanges, signal: AbortSignal) =>
  request<TestReport>('POST', id ? `${pathOf(id)}/test` : '/catalogs/test', { body, signal });

/** Outside the session, in which an attached catalog could hide the shared one. */
export async function listSchemas(catalog: string, signal: AbortSignal): Promise<string[]> {
  const { items } = await request<Listing>('POST', '/browse', { body: { catalog }, signal });
  return items.map((item) => item.name);
}

export async function previewSchedule(cron: string, zone: string, signal: AbortSignal): Promise<string[]> {
  const body = { cron, time_zone: zone };
  return (await request<{ next: string[] }>('POST', '/schedules/preview', { body, signal })).next;
}
