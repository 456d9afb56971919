import { useCallback } from 'preact/hooks';
import { getCatalog, listTypes } from '../../api/catalogs';
import { links } from '../../route';
import { Callout } from '../../ui/Callout';
import { useLoad } from '../../ui/hooks';
import { Page } from '../../ui/Page';
import { LoadState } from '../../ui/Placeholder';
import { CatalogForm } from './CatalogForm';

/** Without an id, it creates a catalog. */
export function FormPage({ id }: { id?: string }) {
  const load = useCallback(
    (signal: AbortSignal) => Promise.all([listTypes(signal), id ? getCatalog(id, signal) : undefined]),
    [id],
  );
  const loaded = useLoad(load);
  const [types = [], catalog] = loaded.value ?? [];
  const type = catalog ? types.find((each) => each.type === catalog.type) : types[0];
  const parent = id
    ? { title: catalog?.name ?? id, link: links.catalog(id) }
    : { title: 'Catalogs', link: links.catalogs };
  return (
    <Page isNarrow title={id ? 'Edit catalog' : 'New catalog'} parent={parent}>
      <LoadState of={loaded} label="Loading the form" />
      {catalog?.origin === 'toml' ? (
        <Callout tone="info">This catalog is defined in lakemoor.toml, and is edited in that file.</Callout>
      ) : (
        type && <CatalogForm types={types} firstType={type} catalog={catalog} cancelLink={parent.link} />
      )}
    </Page>
  );
}
