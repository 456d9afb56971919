import { readInSession } from './session';
import type { Listing } from './types';

export interface Path {
  catalog?: string;
  schema?: string;
  table?: string;
}

export const SEARCH_LIMIT = 200;

export const browse = (path: Path, signal: AbortSignal) => readInSession<Listing>('/browse', path, signal);

export const search = (catalog: string, text: string, signal: AbortSignal) =>
  readInSession<Listing>('/search', { catalog, text, limit: SEARCH_LIMIT }, signal);

export const complete = (before: string, after: string, signal: AbortSignal) =>
  readInSession<{ typed: string; candidates: string[] }>('/complete', { before, after }, signal);
