import { MAX_MEBIBYTES, MAX_ROWS } from '../../api/sql';
import { formatNumber } from '../../format';
import { Button } from '../../ui/Button';
import { Callout, ListCallout, ProblemCallout } from '../../ui/Callout';
import { Empty } from '../../ui/Placeholder';
import type { SqlEditor } from '../editor/sql-editor';
import type { Outcome } from '../runner';
import { Grid } from './Grid';

const LIMITS = { rows: `${formatNumber(MAX_ROWS)} rows`, bytes: `${MAX_MEBIBYTES} MiB` };

export function OutcomeView({
  outcome: { statement, result, problem },
  editor,
}: {
  outcome: Outcome;
  editor: SqlEditor;
}) {
  if (problem) {
    const place = editor.locate(statement, problem.position);
    const goThere = place && (
      <Button onClick={() => editor.goTo(place.offset)}>
        Line {place.line}, column {place.column}
      </Button>
    );
    return (
      <div class="scrolling">
        <ProblemCallout problem={problem} actions={goThere} />
      </div>
    );
  }
  if (!result) {
    return (
      <Empty icon="stop" title="The statement was cancelled">
        <p>A write that had begun to commit still completes.</p>
      </Empty>
    );
  }
  return (
    <>
      {result.stoppedAt && (
        <Callout tone="warning">
          This is not the whole result: the console stops a statement after {LIMITS[result.stoppedAt]}.
        </Callout>
      )}
      <ListCallout tone="info" texts={result.notices} />
      {result.columns.length > 0 ? <Grid result={result} /> : <Empty icon="check" title="The statement succeeded" />}
    </>
  );
}
