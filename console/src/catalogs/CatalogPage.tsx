import { useCallback, useState } from 'preact/hooks';
import { getCatalog, listRuns } from '../api/catalogs';
import { links } from '../route';
import { Button } from '../ui/Button';
import { Callout, ProblemCallout } from '../ui/Callout';
import { useLoad, usePolling } from '../ui/hooks';
import { Page } from '../ui/Page';
import { LoadState } from '../ui/Placeholder';
import { DeleteDialog } from './DeleteDialog';
import { ConnectionFacts, RefreshFacts } from './Facts';
import { History } from './History';
import { RefreshDialog } from './RefreshDialog';
import { Failure, useLogDownload } from './Status';
import { useTypeTitle } from './use-type-title';

async function loadDetails(id: string, signal: AbortSignal) {
  // In this order, the history is never behind a status that ends the polling.
  const catalog = await getCatalog(id, signal);
  const runs = await listRuns(id, signal);
  const hasJustEnded = catalog.status === 'refreshing' && runs[0]?.status !== 'running';
  return { catalog: hasJustEnded ? await getCatalog(id, signal) : catalog, runs };
}

export function CatalogPage({ id }: { id: string }) {
  const details = useLoad(useCallback((signal: AbortSignal) => loadDetails(id, signal), [id]));
  const [dialog, setDialog] = useState<'refresh' | 'delete'>();
  const log = useLogDownload(id);
  const titleOf = useTypeTitle();
  const { catalog, runs = [] } = details.value ?? {};
  const closeDialog = () => setDialog(undefined);
  usePolling(details, catalog?.status === 'refreshing' && dialog !== 'delete');

  const actions = catalog && (
    <>
      {catalog.status !== 'error' && (
        <Button look="quiet" icon="download" isBusy={log.isBusy} onClick={log.start}>
          Download log
        </Button>
      )}
      {catalog.origin === 'registered' && (
        <>
          <Button onClick={() => setDialog('delete')}>Delete</Button>
          <a class="button" href={links.edit(id)}>
            Edit
          </a>
        </>
      )}
      <Button look="primary" icon="refresh" onClick={() => setDialog('refresh')}>
        Refresh
      </Button>
    </>
  );
  return (
    <Page title={catalog?.name ?? id} parent={{ title: 'Catalogs', link: links.catalogs }} actions={actions}>
      <LoadState of={details} label="Loading the catalog" />
      <ProblemCallout problem={log.problem} />
      {catalog && (
        <>
          {catalog.status === 'error' && <Failure catalog={catalog} onRetried={details.reload} />}
          {catalog.origin === 'toml' && (
            <Callout tone="info">
              This catalog is defined in lakemoor.toml. It can be refreshed here, but is edited in that file.
            </Callout>
          )}
          <div class="columns">
            <RefreshFacts catalog={catalog} />
            <ConnectionFacts catalog={catalog} type={titleOf(catalog.type)} />
          </div>
          <History runs={runs} />
          {dialog === 'refresh' && <RefreshDialog catalog={catalog} onStarted={details.reload} onClose={closeDialog} />}
          {dialog === 'delete' && <DeleteDialog catalog={catalog} onClose={closeDialog} />}
        </>
      )}
    </Page>
  );
}
