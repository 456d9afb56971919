import type { ComponentChildren } from 'preact';
import type { Catalog, OptionValue, Schedule } from '../api/types';
import { countOf } from '../format';
import { Icon } from '../ui/Icon';
import { Time } from '../ui/Time';
import { describeCron, isZeroDuration } from './cron';
import { Status } from './Status';

function Fact({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </>
  );
}

export function Stored() {
  return (
    <span class="badge">
      <Icon name="lock" />
      stored
    </span>
  );
}

function describeOutages(schedule: Schedule | null): string {
  const age = schedule?.max_snapshot_age;
  if (!schedule || (age && isZeroDuration(age))) return 'Queries fail';
  return `Queries use the snapshot for up to ${age ?? 'two intervals'}`;
}

export function RefreshFacts({ catalog }: { catalog: Catalog }) {
  const { snapshot, refresh, next_refresh: next } = catalog;
  return (
    <section class="card">
      <h2>Overview</h2>
      <dl class="facts">
        <Fact name="Status">
          <div role="status">
            <Status catalog={catalog} />
          </div>
        </Fact>
        <Fact name="Snapshot">
          {snapshot ? (
            <>
              {countOf(snapshot.tables, 'table')} in {countOf(snapshot.schemas, 'schema')}, taken{' '}
              <Time value={snapshot.taken_at} />
            </>
          ) : (
            'None, so it is listed live'
          )}
        </Fact>
        <Fact name="Schemas">{catalog.schemas?.join(', ') ?? 'All'}</Fact>
        <Fact name="Schedule">
          {refresh ? describeCron(refresh.cron, refresh.time_zone) : 'None'}
          {refresh?.schemas && <p class="help">Only {refresh.schemas.join(', ')}</p>}
        </Fact>
        {next && (
          <Fact name="Next refresh">
            <Time value={next} />
          </Fact>
        )}
        <Fact name="In an outage">{describeOutages(refresh)}</Fact>
      </dl>
    </section>
  );
}

export function ConnectionFacts({ catalog, type }: { catalog: Catalog; type: string }) {
  const settings = Object.entries<OptionValue>({
    id: catalog.id,
    ...(catalog.location && { location: catalog.location }),
    ...catalog.options,
  });
  return (
    <section class="card">
      <h2>{type}</h2>
      <dl class="facts code">
        {settings.map(([key, value]) => (
          <Fact key={key} name={key}>
            {String(value)}
          </Fact>
        ))}
        {catalog.credentials.map((key) => (
          <Fact key={`stored ${key}`} name={key === 'location' ? 'password in location' : key}>
            <Stored />
          </Fact>
        ))}
      </dl>
    </section>
  );
}
