import { useState } from 'preact/hooks';
import type { Run } from '../api/types';
import { countOf, formatDuration, formatNumber, formatTime } from '../format';
import { Badge } from '../ui/Badge';
import { Button } from '../ui/Button';
import { Callout, ListCallout } from '../ui/Callout';
import { Empty } from '../ui/Placeholder';
import { Time } from '../ui/Time';

const HEADINGS = ['Started', 'Status', 'Trigger', 'Duration', 'Outcome', ''];
const TRIGGERS = { create: 'Creation', edit: 'Edit', manual: 'Manual', scheduled: 'Schedule' };

export function History({ runs }: { runs: Run[] }) {
  return (
    <section class="card flush">
      <h2>History</h2>
      {runs.length === 0 ? (
        <Empty icon="clock" title="No refresh yet">
          <p>A refresh takes a snapshot of the schemas, tables and columns.</p>
        </Empty>
      ) : (
        <table class="table" aria-label="History">
          <thead>
            <tr>{HEADINGS.map((heading) => (heading ? <th key={heading}>{heading}</th> : <td key="details" />))}</tr>
          </thead>
          {runs.map((run) => (
            <RunRows key={run.id} run={run} />
          ))}
        </table>
      )}
    </section>
  );
}

function describeOutcome({ status, error, counts, changes, warnings }: Run): string {
  if (status !== 'succeeded') return error ?? '';
  const changed = (['added', 'dropped', 'changed'] as const).flatMap((how) =>
    counts[how] ? `${countOf(counts[how], 'table')} ${how}` : [],
  );
  if (changes.added_schemas.length) changed.push(`${countOf(changes.added_schemas.length, 'schema')} added`);
  if (changes.dropped_schemas.length) changed.push(`${countOf(changes.dropped_schemas.length, 'schema')} dropped`);
  return (changed.join(', ') || 'No changes') + (warnings.length ? `; ${countOf(warnings.length, 'warning')}` : '');
}

function RunRows({ run }: { run: Run }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <tbody>
      <tr>
        <td class="unbroken">
          <Time value={run.started_at} />
        </td>
        <td>
          <Badge status={run.status} />
        </td>
        <td class="unbroken">
          {TRIGGERS[run.trigger]}
          {run.user && <span class="muted"> by {run.user}</span>}
        </td>
        <td class="unbroken">
          {run.finished_at && formatDuration(Date.parse(run.finished_at) - Date.parse(run.started_at))}
        </td>
        <td class="filling clipped">{describeOutcome(run)}</td>
        <td>
          <Button look="quiet" isExpanded={isOpen} onClick={() => setOpen(!isOpen)}>
            Details
          </Button>
        </td>
      </tr>
      {isOpen && (
        <tr class="continuation">
          <td colSpan={HEADINGS.length}>
            <RunDetails run={run} />
          </td>
        </tr>
      )}
    </tbody>
  );
}

function RunDetails({ run }: { run: Run }) {
  const { changes, counts } = run;
  return (
    <div class="stack">
      <p class="muted">
        {formatTime(run.started_at)} · {run.schemas ? `Only ${run.schemas.join(', ')}` : 'All schemas'}
      </p>
      {run.error && <Callout tone="error">{run.error}</Callout>}
      <ListCallout tone="warning" texts={run.warnings} />
      <div class="changes">
        <Names title="Added tables" names={changes.added} count={counts.added} />
        <Names title="Dropped tables" names={changes.dropped} count={counts.dropped} />
        <Names title="Changed tables" names={changes.changed} count={counts.changed} />
        <Names title="Added schemas" names={changes.added_schemas} />
        <Names title="Dropped schemas" names={changes.dropped_schemas} />
      </div>
    </div>
  );
}

function Names({ title, names, count = names.length }: { title: string; names: string[]; count?: number }) {
  if (!count) return null;
  return (
    <div>
      <h3>{title}</h3>
      <ul class="code" aria-label={title}>
        {names.map((name) => (
          <li key={name}>{name}</li>
        ))}
        {count > names.length && <li class="muted">and {formatNumber(count - names.length)} more</li>}
      </ul>
    </div>
  );
}
