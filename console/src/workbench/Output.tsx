import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { countOf, formatDuration } from '../format';
import { useStore } from '../store';
import { useNow } from '../ui/hooks';
import { Icon } from '../ui/Icon';
import { Empty } from '../ui/Placeholder';
import { Tabs } from '../ui/Tabs';
import type { SqlEditor } from './editor/sql-editor';
import { planOf } from './plan/parse';
import { Plan } from './plan/Plan';
import { RecentQueries } from './RecentQueries';
import { Downloads } from './result/Downloads';
import { OutcomeView } from './result/OutcomeView';
import type { Batch, Outcome, Runner } from './runner';
import { MODIFIER } from './Toolbar';

const TITLES = { result: 'Result', plan: 'Plan', recent: 'Recent queries' };

function summaryOf({ result, problem, milliseconds }: Outcome): string {
  const rows = result?.columns.length
    ? (result.stoppedAt ? 'First ' : '') + countOf(result.rows.length, 'row')
    : 'Done';
  return `${result ? rows : problem ? 'Failed' : 'Cancelled'} · ${formatDuration(milliseconds)}`;
}

/** It ends before any literal, which may be a credential that has since left the editor. */
const openingOf = (sql: string) => /^[^'$]{0,60}/.exec(sql)?.[0];

export function Output({ runner, editor }: { runner: Runner; editor: SqlEditor }) {
  const batch = useStore(runner.batch);
  const [tab, setTab] = useState<keyof typeof TITLES>('result');
  const [picked, setPicked] = useState<Outcome>();
  const outcomes = batch?.startedAt === undefined ? (batch?.outcomes ?? []) : [];
  const outcome = outcomes.find((each) => each === picked) ?? outcomes.at(-1);
  const plan = useMemo(() => outcome?.result && planOf(outcome.result), [outcome]);
  useLayoutEffect(() => setTab(plan ? 'plan' : 'result'), [outcome, plan]);
  useLayoutEffect(() => setPicked(undefined), [batch]);

  const aside = (
    <div class="row">
      {batch && batch.size > 1 && outcome && (
        <select
          aria-label="Statement"
          value={outcomes.indexOf(outcome)}
          onChange={(event) => setPicked(outcomes[Number(event.currentTarget.value)])}
        >
          {outcomes.map(({ statement }, index) => (
            <option key={index} value={index}>
              {index + 1} of {batch.size}: {openingOf(statement.sql)}
            </option>
          ))}
        </select>
      )}
      <span class="muted unbroken" role="status">
        {outcome && (tab === 'plan' && plan ? formatDuration(outcome.milliseconds) : summaryOf(outcome))}
      </span>
      {tab === 'result' && !!outcome?.result?.columns.length && <Downloads result={outcome.result} />}
    </div>
  );
  return (
    <Tabs label="Output" titles={TITLES} value={tab} onChange={setTab} aside={tab !== 'recent' && aside}>
      {tab === 'recent' ? (
        <RecentQueries onPick={(sql) => editor.append(sql)} />
      ) : batch?.startedAt !== undefined ? (
        <Running runner={runner} batch={batch} since={batch.startedAt} />
      ) : tab === 'plan' ? (
        <Plan root={plan} />
      ) : outcome ? (
        <OutcomeView key={outcome} outcome={outcome} editor={editor} />
      ) : (
        <Empty icon="table" title="No result yet">
          <p>
            <kbd>{MODIFIER}</kbd> <kbd>Enter</kbd> runs the selection, or the statement at the cursor.
          </p>
        </Empty>
      )}
    </Tabs>
  );
}

function Running({ runner, batch, since }: { runner: Runner; batch: Batch; since: number }) {
  const seconds = (useNow(100) - since) / 1000;
  return (
    <div class="placeholder">
      <Icon name="spinner" />
      <span role="status">
        {batch.size > 1 ? `Running statement ${batch.outcomes.length + 1} of ${batch.size}…` : 'Running…'}
      </span>
      <span>
        {seconds.toFixed(1)} s{runner.rowsRead > 0 && ` · ${countOf(runner.rowsRead, 'row')}`}
      </span>
    </div>
  );
}
