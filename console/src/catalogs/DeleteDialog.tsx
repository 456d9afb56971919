import { deleteCatalog } from '../api/catalogs';
import type { Catalog } from '../api/types';
import { links, navigate } from '../route';
import { Button } from '../ui/Button';
import { ProblemCallout } from '../ui/Callout';
import { Dialog } from '../ui/Dialog';
import { useAction } from '../ui/hooks';

export function DeleteDialog({ catalog, onClose }: { catalog: Catalog; onClose: () => void }) {
  const deletion = useAction(async () => {
    await deleteCatalog(catalog.id);
    navigate(links.catalogs);
  });
  const action = (
    <Button look="danger" isBusy={deletion.isBusy} onClick={deletion.start}>
      Delete catalog
    </Button>
  );
  return (
    <Dialog title={`Delete ${catalog.name}?`} action={action} onClose={onClose}>
      <p>Every session loses access to it, and Lakemoor forgets its credentials, snapshot and history.</p>
      <p>The metastore and the data are not touched.</p>
      <ProblemCallout problem={deletion.problem} />
    </Dialog>
  );
}
