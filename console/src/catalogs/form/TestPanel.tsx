import { useLayoutEffect, useRef } from 'preact/hooks';
import { capitalized } from '../../format';
import { Button } from '../../ui/Button';
import { ProblemCallout } from '../../ui/Callout';
import { Icon } from '../../ui/Icon';
import type { ConnectionTest } from './use-connection-test';

function verdictOf({ isRunning, isOutdated, isNeeded, report }: ConnectionTest): [tone: string, text: string] {
  if (isRunning) return ['muted', 'Testing…'];
  if (isOutdated && isNeeded) return ['muted', 'The connection has changed since the last test.'];
  if (isOutdated || !report)
    return ['muted', isNeeded ? 'A test saves nothing.' : 'The connection is unchanged, so it needs no test.'];
  return report.ok ? ['verdict good', 'The test passed.'] : ['verdict error', 'The test failed.'];
}

export function TestPanel({ test }: { test: ConnectionTest }) {
  const [tone, verdict] = verdictOf(test);
  // The cause of a failure stays in view while it is being corrected, but an old pass would mislead.
  const steps = test.isOutdated && test.report?.ok ? undefined : test.report?.steps;
  const list = useRef<HTMLOListElement>(null);
  useLayoutEffect(() => {
    list.current?.scrollIntoView({ block: 'nearest' });
  }, [test.report]);
  return (
    <>
      <div class="row">
        <Button look={test.isNeeded && !test.schemas ? 'primary' : undefined} type="submit" isBusy={test.isRunning}>
          Test Connection
        </Button>
        <span class={tone} role="status">
          {verdict}
        </span>
      </div>
      <ProblemCallout problem={test.problem} />
      {steps && (
        <ol ref={list} class="steps" aria-label="Steps of the test">
          {steps.map(({ name, ok, message }) => (
            <li key={name} class={ok ? 'good' : 'error'}>
              <span role="img" aria-label={ok ? 'Passed' : 'Failed'}>
                <Icon name={ok ? 'passed' : 'error'} />
              </span>
              <strong>{capitalized(name)}</strong>
              <span>{message}</span>
            </li>
          ))}
        </ol>
      )}
    </>
  );
}
