import type { ComponentChildren } from 'preact';
import { useCallback, useMemo, useRef, useState } from 'preact/hooks';
import { createCatalog, editCatalog, testConnection } from '../../api/catalogs';
import type { Catalog, CatalogChanges, CatalogType } from '../../api/types';
import { links, navigate } from '../../route';
import { Button } from '../../ui/Button';
import { ProblemCallout } from '../../ui/Callout';
import { SelectField, TextField } from '../../ui/Field';
import { useAction } from '../../ui/hooks';
import { Icon } from '../../ui/Icon';
import { SchemaChoice, type SchemaLister } from '../SchemaChoice';
import { changesOf, connectionOf } from './connection';
import { ConnectionFields } from './ConnectionFields';
import { draftOf, scheduleOf } from './schedule';
import { ScheduleFields } from './ScheduleFields';
import { TestPanel } from './TestPanel';
import { useConnectionTest } from './use-connection-test';

interface Props {
  types: CatalogType[];
  firstType: CatalogType;
  /** The one being edited. */
  catalog?: Catalog;
  cancelLink: string;
}

const idOf = (name: string) => name.toLowerCase().replace(/[ _]/g, '-');

const differ = (a: unknown, b: unknown) => JSON.stringify(a) !== JSON.stringify(b);

/** Only the test lists the schemas that the catalog does not expose. */
async function listAllSchemas(id: string | undefined, signal: AbortSignal): Promise<string[]> {
  const { ok, steps, schemas } = await testConnection(id, {}, signal);
  if (!ok && schemas.length === 0) throw new Error(steps.find((step) => !step.ok)?.message);
  return schemas;
}

export function CatalogForm({ types, firstType, catalog, cancelLink }: Props) {
  const id = catalog?.id;
  const [name, setName] = useState(catalog?.name ?? '');
  const [connection, setConnection] = useState(() => connectionOf(firstType, catalog));
  const [schemas, setSchemas] = useState(catalog?.schemas ?? null);
  const [schedule, setSchedule] = useState(() => draftOf(catalog?.refresh));
  const root = useRef<HTMLDivElement>(null);
  const test = useConnectionTest(id, connection);
  const passed = test.schemas;
  const isTrusted = !test.isNeeded || passed !== undefined;
  const listAll: SchemaLister = useCallback(
    (signal) => (passed ? Promise.resolve(passed) : listAllSchemas(id, signal)),
    [id, passed],
  );
  const listExposed = useMemo(() => (schemas ? () => Promise.resolve(schemas) : listAll), [schemas, listAll]);

  const refresh = scheduleOf(schedule);
  const changes: CatalogChanges = {
    ...(name.trim() !== catalog?.name && { name: name.trim() }),
    ...changesOf(connection),
    ...(differ(schemas, catalog?.schemas ?? null) && { schemas }),
    ...(differ(refresh, scheduleOf(draftOf(catalog?.refresh))) && { refresh }),
  };
  const save = useAction(async () => {
    const saved = await (id ? editCatalog(id, changes) : createCatalog(changes));
    navigate(links.catalog(saved.id));
  });
  const obstacle =
    (!isTrusted && 'The connection must pass its test first.') ||
    ((schemas?.length === 0 || refresh?.schemas?.length === 0) && 'Choose at least one schema.') ||
    (Object.keys(changes).length === 0 && 'Nothing has changed.');
  const isFilledIn = () =>
    [...(root.current?.querySelectorAll('input') ?? [])].every((input) => input.reportValidity());

  return (
    <div ref={root} class="stack">
      <Section title="Catalog">
        <div class="fields">
          <TextField
            label="Name"
            required
            help={
              name.trim() ? (
                <>
                  Its id is <code>{idOf(name.trim())}</code>
                </>
              ) : (
                'Letters, digits, hyphens, dots, spaces and underscores.'
              )
            }
            value={name}
            onChange={setName}
          />
          <SelectField
            label="Type"
            options={types.map(({ type, title }) => [type, title])}
            value={connection.type.type}
            onChange={(chosen) =>
              setConnection(connectionOf(types.find(({ type }) => type === chosen) ?? firstType, catalog))
            }
          />
        </div>
      </Section>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void test.start();
        }}
      >
        <Section title="Connection">
          <ConnectionFields connection={connection} onChange={setConnection} />
          <TestPanel test={test} />
        </Section>
      </form>
      <Section title="Schemas">
        {isTrusted ? (
          <>
            <SchemaChoice label="Schemas" list={listAll} value={schemas} onChange={setSchemas} />
            <p class="help">
              {schemas
                ? 'The others can be neither listed nor queried.'
                : 'Those that are made later are included too.'}
            </p>
          </>
        ) : (
          <p class="row muted">
            <Icon name="lock" />
            Schemas can be picked once the connection has passed its test.
          </p>
        )}
      </Section>
      <Section title="Scheduled refresh">
        <ScheduleFields draft={schedule} listSchemas={isTrusted ? listExposed : undefined} onChange={setSchedule} />
      </Section>
      <ProblemCallout problem={save.problem} />
      <footer class="row">
        <span class="muted grow">{obstacle}</span>
        <a class="button" href={cancelLink}>
          Cancel
        </a>
        <Button
          look="primary"
          isBusy={save.isBusy}
          isDisabled={!!obstacle}
          onClick={() => {
            if (isFilledIn()) save.start();
          }}
        >
          {catalog ? 'Save changes' : 'Create catalog'}
        </Button>
      </footer>
    </div>
  );
}

function Section({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section class="card">
      <h2>{title}</h2>
      <div class="stack">{children}</div>
    </section>
  );
}
