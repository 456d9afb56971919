import { useCallback, useState } from 'preact/hooks';
import { listSchemas, refreshCatalog } from '../api/catalogs';
import type { Catalog } from '../api/types';
import { Button } from '../ui/Button';
import { ProblemCallout } from '../ui/Callout';
import { Dialog } from '../ui/Dialog';
import { useAction } from '../ui/hooks';
import { SchemaChoice } from './SchemaChoice';

interface Props {
  catalog: Catalog;
  onStarted: () => void;
  onClose: () => void;
}

export function RefreshDialog({ catalog: { id, name }, onStarted, onClose }: Props) {
  const [schemas, setSchemas] = useState<string[] | null>(null);
  const list = useCallback((signal: AbortSignal) => listSchemas(id, signal), [id]);
  const refresh = useAction(async () => {
    await refreshCatalog(id, schemas);
    onStarted();
    onClose();
  });
  const action = (
    <Button look="primary" isBusy={refresh.isBusy} isDisabled={schemas?.length === 0} onClick={refresh.start}>
      Start refresh
    </Button>
  );
  return (
    <Dialog title={`Refresh ${name}`} action={action} onClose={onClose}>
      <p>It runs in the background. Listings keep the current snapshot until the new one is whole.</p>
      <SchemaChoice label="Schemas to refresh" list={list} value={schemas} onChange={setSchemas} />
      <ProblemCallout problem={refresh.problem} />
    </Dialog>
  );
}
