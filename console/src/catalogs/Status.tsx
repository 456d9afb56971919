import { fetchLog, refreshCatalog } from '../api/catalogs';
import type { Catalog, Run } from '../api/types';
import { countOf, formatNumber } from '../format';
import { saveFile } from '../save-file';
import { Badge } from '../ui/Badge';
import { Button } from '../ui/Button';
import { Callout, ProblemCallout } from '../ui/Callout';
import { useAction } from '../ui/hooks';

export function Status({ catalog }: { catalog: Catalog }) {
  return (
    <div class="status">
      <Badge status={catalog.status} />
      {catalog.last_refresh?.status === 'running' && <Progress {...catalog.last_refresh.progress} />}
    </div>
  );
}

function Progress({ schemas, schemas_done, tables, tables_done }: Run['progress']) {
  const [done, all, noun] =
    schemas_done < schemas || !tables ? [schemas_done, schemas, 'schema'] : [tables_done, tables, 'table'];
  if (!all) return <span class="help">Listing schemas</span>;
  return (
    <>
      <progress aria-label="Refresh progress" value={done} max={all} />
      <span class="help">
        {formatNumber(done)} of {countOf(all, noun)}
      </span>
    </>
  );
}

export function useLogDownload(id: string) {
  return useAction(async () => saveFile(`${id}.log`, await fetchLog(id)));
}

export function Failure({ catalog, onRetried }: { catalog: Catalog; onRetried: () => void }) {
  const log = useLogDownload(catalog.id);
  const retry = useAction(async () => {
    const run = catalog.last_refresh;
    await refreshCatalog(catalog.id, run?.status === 'failed' ? run.schemas : null);
    onRetried();
  });
  const actions = (
    <>
      <Button icon="refresh" isBusy={retry.isBusy} onClick={retry.start}>
        Retry
      </Button>
      <Button icon="download" isBusy={log.isBusy} onClick={log.start}>
        Download log
      </Button>
    </>
  );
  return (
    <div class="stack">
      <Callout tone="error" actions={actions}>
        <p>{catalog.error}</p>
      </Callout>
      <ProblemCallout problem={retry.problem ?? log.problem} />
    </div>
  );
}
