// What the catalog tree has loaded and what is open, as the flat list of rows that it shows.

import { browse, search, SEARCH_LIMIT, type Path } from '../../api/browse';
import { problemOf } from '../../api/http';
import type { Item, Listing } from '../../api/types';
import { Store } from '../../store';

/** Where the children of a row come from: what is at the path, or what matches `text` in its catalog. */
export interface Source extends Path {
  text?: string;
}

interface Branch {
  source: Source;
  controller: AbortController;
  listing?: Listing;
  failure?: string;
}

interface BaseRow {
  key: string;
  level: number;
}

export interface ItemRow extends BaseRow {
  item: Item;
  position: number;
  siblings: number;
  /** Missing for a leaf. */
  source?: Source;
  isOpen: boolean;
  /** A match of a search is shown with its schema and table. */
  isMatch: boolean;
  snapshotAt?: string | null;
}

export interface NoteRow extends BaseRow {
  note: 'loading' | 'error' | 'info';
  text: string;
  retry?: () => void;
}

export type Row = ItemRow | NoteRow;

const ROOT = '';
const SEPARATOR = '\0';
const MATCHES = 'matches';

function sourceOf({ kind, name, schema }: Item, parent: Source): Source | undefined {
  if (kind === 'column') return undefined;
  if (kind === 'catalog') return { catalog: name };
  if (kind === 'schema') return { catalog: parent.catalog, schema: name };
  return { catalog: parent.catalog, schema: schema ?? parent.schema, table: name };
}

const emptyText = ({ catalog, schema, table }: Source) =>
  `No ${table ? 'columns' : schema ? 'tables' : catalog ? 'schemas' : 'catalogs'}`;

export class TreeModel {
  readonly rows = new Store<Row[]>([]);
  /** The open rows, by key. */
  private readonly branches = new Map<string, Branch>();
  private text = '';

  /** What is shown stays until its replacement arrives. */
  reload(): void {
    if (!this.branches.has(ROOT)) this.load(ROOT, {});
    else for (const [key, { source, listing }] of this.branches) this.load(key, source, listing);
    this.publish();
  }

  toggle({ key, source, isOpen }: ItemRow): void {
    if (isOpen) this.close(key);
    else if (source) this.load(key, source);
    this.publish();
  }

  search(text: string): void {
    if (text === this.text) return;
    this.text = text;
    this.close(MATCHES);
    this.searchCatalogs();
    this.publish();
  }

  stop(): void {
    this.close(ROOT);
    this.close(MATCHES);
  }

  private catalogs(): Item[] {
    return this.branches.get(ROOT)?.listing?.items ?? [];
  }

  private searchCatalogs(): void {
    if (!this.text) return;
    for (const { name } of this.catalogs()) {
      const key = MATCHES + SEPARATOR + name;
      if (!this.branches.has(key)) this.load(key, { catalog: name, text: this.text });
    }
  }

  private close(key: string): void {
    for (const [other, { controller }] of this.branches) {
      if (other !== key && !other.startsWith(key + SEPARATOR)) continue;
      controller.abort();
      this.branches.delete(other);
    }
  }

  private load(key: string, source: Source, shown?: Listing): void {
    this.branches.get(key)?.controller.abort();
    const controller = new AbortController();
    const { signal } = controller;
    const settle = (outcome: Partial<Branch>) => {
      if (signal.aborted) return;
      this.branches.set(key, { source, controller, ...outcome });
      if (key === ROOT) this.searchCatalogs();
      this.publish();
    };
    this.branches.set(key, { source, controller, listing: shown });
    const loading =
      source.catalog && source.text ? search(source.catalog, source.text, signal) : browse(source, signal);
    loading.then(
      (listing) => settle({ listing }),
      (error: unknown) => settle({ failure: problemOf(error).message }),
    );
  }

  private publish(): void {
    const rows: Row[] = [];
    if (this.text && this.catalogs().length > 0) this.addMatches(rows);
    else this.addChildren(rows, ROOT, 1);
    this.rows.set(rows);
  }

  private addMatches(rows: Row[]): void {
    const found = this.catalogs()
      .map((item) => ({ item, key: MATCHES + SEPARATOR + item.name }))
      .filter(({ key }) => this.branches.get(key)?.listing?.items.length !== 0);
    for (const [index, { item, key }] of found.entries()) {
      const [source, branch] = [{ catalog: item.name, text: this.text }, this.branches.get(key)];
      const place = { level: 1, position: index + 1, siblings: found.length };
      rows.push({
        key,
        item,
        source,
        ...place,
        isOpen: !!branch,
        isMatch: false,
        snapshotAt: branch?.listing?.snapshot_at,
      });
      this.addChildren(rows, key, 2);
    }
    if (found.length === 0) rows.push({ key: MATCHES, level: 1, note: 'info', text: 'Nothing matches' });
  }

  private addChildren(rows: Row[], parent: string, level: number): void {
    const branch = this.branches.get(parent);
    if (!branch) return;
    const { source, listing, failure } = branch;
    const addNote = (note: NoteRow['note'], text: string, retry?: () => void) =>
      rows.push({ key: parent + SEPARATOR, level, note, text, retry });
    const items = listing?.items ?? [];
    const isMatch = source.text !== undefined;
    for (const [index, item] of items.entries()) {
      const key = parent + SEPARATOR + (isMatch ? JSON.stringify([item.schema, item.table, item.name]) : item.name);
      const own = this.branches.get(key);
      rows.push({
        key,
        item,
        level,
        position: index + 1,
        siblings: items.length,
        source: sourceOf(item, source),
        isOpen: own !== undefined,
        isMatch,
        snapshotAt: item.kind === 'catalog' ? own?.listing?.snapshot_at : undefined,
      });
      if (own) this.addChildren(rows, key, level + 1);
    }
    if (failure !== undefined) {
      addNote('error', failure, () => {
        this.load(parent, source);
        this.publish();
      });
    } else if (!listing) addNote('loading', isMatch ? 'Searching…' : 'Loading…');
    else if (items.length === 0) addNote('info', emptyText(source));
    else if (listing.has_more) addNote('info', `Only the best ${SEARCH_LIMIT} are shown`);
  }
}
