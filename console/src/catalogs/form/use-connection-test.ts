import { useEffect, useRef, useState } from 'preact/hooks';
import { testConnection } from '../../api/catalogs';
import { problemOf } from '../../api/http';
import type { Problem, TestReport } from '../../api/types';
import { changesOf, testedPartOf, type Connection } from './connection';

interface Attempt {
  testedPart: string;
  report?: TestReport;
  problem?: Problem;
}

export type ConnectionTest = ReturnType<typeof useConnectionTest>;

export function useConnectionTest(id: string | undefined, connection: Connection) {
  const [attempt, setAttempt] = useState<Attempt>();
  const running = useRef<AbortController>(null);
  useEffect(() => () => running.current?.abort(), []);

  const testedPart = testedPartOf(connection);
  const isCurrent = attempt?.testedPart === testedPart;

  async function start() {
    running.current?.abort();
    const { signal } = (running.current = new AbortController());
    setAttempt({ testedPart });
    const outcome = await testConnection(id, changesOf(connection), signal).then(
      (report) => ({ report }),
      (error: unknown) => ({ problem: problemOf(error) }),
    );
    if (!signal.aborted) setAttempt({ testedPart, ...outcome });
  }

  return {
    start,
    report: attempt?.report,
    problem: attempt?.problem,
    isRunning: isCurrent && !attempt.report && !attempt.problem,
    isOutdated: attempt !== undefined && !isCurrent,
    isNeeded: testedPart !== '',
    /** All schemas, if the connection as it is now has passed. */
    schemas: isCurrent && attempt.report?.ok ? attempt.report.schemas : undefined,
  };
}
