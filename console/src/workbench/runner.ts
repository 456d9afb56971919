import { problemOf } from '../api/http';
import { isSessionExpiry, sessionWasLost } from '../api/session';
import { runStatement, type Result } from '../api/sql';
import type { Problem } from '../api/types';
import { Store } from '../store';
import type { Statement } from './editor/statements';

export type Mode = 'run' | 'EXPLAIN' | 'EXPLAIN ANALYZE';

/** With neither a result nor a problem, the statement was cancelled. */
export interface Outcome {
  statement: Statement;
  milliseconds: number;
  result?: Result;
  problem?: Problem;
}

/** The statements that were started together. */
export interface Batch {
  size: number;
  outcomes: Outcome[];
  /** Of the statement that is running. */
  startedAt?: number;
}

/** The prefix has a line to itself, and blanks replace the statement's own, so that an error keeps its column. */
function explained(sql: string, mode: Mode): string {
  return `${mode}\n${sql.replace(/^explain(\s+analyze)?\b/i, (own) => own.replace(/\S/g, ' '))}`;
}

function problemIn(error: unknown, mode: Mode): Problem {
  if (isSessionExpiry(error)) {
    return {
      kind: 'not_found',
      message: 'The statement did not run, because the session had expired.',
      hint: 'Run it again to use the new session.',
    };
  }
  const problem = problemOf(error);
  const { position } = problem;
  return position && mode !== 'run'
    ? { ...problem, position: { ...position, line: Math.max(1, position.line - 1) } }
    : problem;
}

/** Runs statements in turn, up to the first that fails. */
export class Runner {
  readonly batch = new Store<Batch | undefined>(undefined);
  rowsRead = 0;
  private controller?: AbortController;

  get isRunning(): boolean {
    return this.batch.value?.startedAt !== undefined;
  }

  async run(statements: Statement[], mode: Mode): Promise<Outcome[]> {
    const { signal } = (this.controller = new AbortController());
    const size = statements.length;
    let outcomes: Outcome[] = [];
    sessionWasLost.set(false);
    for (const statement of statements) {
      const startedAt = Date.now();
      this.rowsRead = 0;
      this.batch.set({ size, outcomes, startedAt });
      const sql = mode === 'run' ? statement.sql : explained(statement.sql, mode);
      const ending = await runStatement(sql, signal, (count) => (this.rowsRead = count)).then(
        (result) => ({ result }),
        (error: unknown) => (signal.aborted ? {} : { problem: problemIn(error, mode) }),
      );
      outcomes = [...outcomes, { statement, milliseconds: Date.now() - startedAt, ...ending }];
      if (!('result' in ending)) break;
    }
    this.batch.set({ size, outcomes });
    return outcomes;
  }

  cancel(): void {
    this.controller?.abort();
  }
}
