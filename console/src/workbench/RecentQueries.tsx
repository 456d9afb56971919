import { OWN_ALIAS, readInSession } from '../api/session';
import { formatDuration, formatNumber } from '../format';
import { Badge } from '../ui/Badge';
import { useLoad } from '../ui/hooks';
import { Empty, LoadState } from '../ui/Placeholder';
import { Time } from '../ui/Time';

type Query = [
  id: number,
  sql: string,
  state: string,
  startedAt: string,
  milliseconds: number | null,
  rows: number | null,
  error: string | null,
];

const RECENT = `SELECT id, sql, state, started_at, duration_ms, rows, error FROM system.runtime.queries AS ${OWN_ALIAS}
WHERE sql NOT LIKE '% AS ${OWN_ALIAS}%' ORDER BY id DESC LIMIT 100`;

async function listQueries(signal: AbortSignal): Promise<Query[]> {
  return (await readInSession<{ rows: Query[] }>('/sql', { sql: RECENT }, signal)).rows;
}

export function RecentQueries({ onPick }: { onPick: (sql: string) => void }) {
  const queries = useLoad(listQueries);
  if (queries.value?.length === 0) {
    return (
      <Empty icon="clock" title="No queries yet">
        <p>Your statements from every client appear here.</p>
      </Empty>
    );
  }
  return (
    <div class="scrolling">
      <LoadState of={queries} label="Loading queries" />
      {queries.value && (
        <table class="table dense" aria-label="Recent queries">
          <thead>
            <tr>
              <th>Statement</th>
              <th>Status</th>
              <th>Started</th>
              <th class="number">Duration</th>
              <th class="number">Rows</th>
            </tr>
          </thead>
          {queries.value.map(([id, sql, state, startedAt, milliseconds, rows, error]) => (
            <tbody key={id}>
              <tr>
                <td class="filling">
                  <button
                    type="button"
                    class="statement code clipped"
                    title="Add to the editor"
                    onClick={() => onPick(sql)}
                  >
                    {sql}
                  </button>
                  {error && (
                    <p class="help clipped" title={error}>
                      {error}
                    </p>
                  )}
                </td>
                <td>
                  <Badge status={state} />
                </td>
                <td class="unbroken">
                  <Time value={startedAt} />
                </td>
                <td class="number">{milliseconds !== null && formatDuration(milliseconds)}</td>
                <td class="number">{rows !== null && formatNumber(rows)}</td>
              </tr>
            </tbody>
          ))}
        </table>
      )}
    </div>
  );
}
