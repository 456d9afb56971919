import { useState } from 'preact/hooks';
import { listCatalogs } from '../api/catalogs';
import type { Catalog } from '../api/types';
import { formatNumber } from '../format';
import { links } from '../route';
import { Button } from '../ui/Button';
import { useLoad, usePolling } from '../ui/hooks';
import { Icon } from '../ui/Icon';
import { Page } from '../ui/Page';
import { Empty, LoadState } from '../ui/Placeholder';
import { Time } from '../ui/Time';
import { describeCron } from './cron';
import { Failure, Status } from './Status';
import { useTypeTitle } from './use-type-title';

const HEADINGS = ['Name', 'Type', 'Status', 'Tables', 'Last refresh', 'Next refresh'];

export function CatalogList() {
  const catalogs = useLoad(listCatalogs);
  const titleOf = useTypeTitle();
  // The polling stays quiet: only a reload that was asked for shows on the button.
  const [listAtClick, setListAtClick] = useState<Catalog[]>();
  usePolling(catalogs, catalogs.value?.some(({ status }) => status === 'refreshing') ?? false);

  const actions = (
    <>
      <Button
        icon="refresh"
        title="Updates the statuses without calling any metastore"
        isBusy={catalogs.isLoading && listAtClick === catalogs.value}
        onClick={() => {
          setListAtClick(catalogs.value);
          catalogs.reload();
        }}
      >
        Refresh List
      </Button>
      <a class="button primary" href={links.create}>
        <Icon name="plus" />
        New catalog
      </a>
    </>
  );
  return (
    <Page title="Catalogs" summary="Shared by every session on this server." actions={actions}>
      <LoadState of={catalogs} label="Loading catalogs" />
      {catalogs.value?.length === 0 && (
        <div class="card">
          <Empty icon="catalog" title="No catalogs yet">
            <p>Connect a metastore or an Iceberg catalog, and its tables can be queried at once.</p>
            <a class="button" href={links.create}>
              Connect a catalog
            </a>
          </Empty>
        </div>
      )}
      {!!catalogs.value?.length && (
        <div class="card flush">
          <table class="table" aria-label="Catalogs">
            <thead>
              <tr>
                {HEADINGS.map((heading) => (
                  <th key={heading}>{heading}</th>
                ))}
              </tr>
            </thead>
            {catalogs.value.map((catalog) => (
              <CatalogRows key={catalog.id} catalog={catalog} type={titleOf(catalog.type)} onChange={catalogs.reload} />
            ))}
          </table>
        </div>
      )}
    </Page>
  );
}

function CatalogRows({ catalog, type, onChange }: { catalog: Catalog; type: string; onChange: () => void }) {
  const { last_refresh: last, next_refresh: next, refresh, snapshot } = catalog;
  return (
    <tbody>
      <tr>
        <th scope="row">
          <a href={links.catalog(catalog.id)}>{catalog.name}</a>
          <p class="help code">{catalog.id}</p>
        </th>
        <td>
          {type}
          {catalog.origin === 'toml' && <p class="help">From lakemoor.toml</p>}
        </td>
        <td>
          <Status catalog={catalog} />
        </td>
        <td>{snapshot ? formatNumber(snapshot.tables) : <span class="muted">Listed live</span>}</td>
        <td>{last ? <Time value={last.finished_at ?? last.started_at} /> : <span class="muted">Never</span>}</td>
        <td>
          {next ? <Time value={next} /> : <span class="muted">Not scheduled</span>}
          {refresh && <p class="help">{describeCron(refresh.cron, refresh.time_zone)}</p>}
        </td>
      </tr>
      {catalog.status === 'error' && (
        <tr class="continuation">
          <td colSpan={HEADINGS.length}>
            <Failure catalog={catalog} onRetried={onChange} />
          </td>
        </tr>
      )}
    </tbody>
  );
}
