import { ApiError } from './http';
import { JsonScanner } from './json-text';
import { sendInSession } from './session';
import type { Column, Problem } from './types';

export const MAX_ROWS = 1_000_000;
export const MAX_MEBIBYTES = 256;

export interface Result {
  columns: Column[];
  /** Each row is the text of a JSON array. */
  rows: string[];
  notices: string[];
  /** The limit at which reading stopped, if the statement has more rows than these. */
  stoppedAt?: 'rows' | 'bytes';
}

/** Takes the rows out of a reply as it arrives, and leaves them unparsed. */
class ReplyReader {
  readonly rows: string[] = [];
  private readonly scanner = new JsonScanner();
  /** The reply, without its rows. */
  private envelope = '';
  private unfinished = '';
  private inRows = false;

  add(piece: string): void {
    let start = 0;
    const takeUpTo = (end: number) => {
      const text = this.unfinished + piece.slice(start, end);
      this.unfinished = '';
      start = end;
      return text;
    };
    this.scanner.scan(piece, (mark, index, depth) => {
      if (!this.inRows) {
        if (mark !== 'open' || depth !== 2) return;
        this.envelope += takeUpTo(index + 1);
        this.inRows = this.envelope.endsWith('"rows":[');
      } else if (depth === 3 && mark === 'open') {
        takeUpTo(index);
      } else if (depth === 3 && mark === 'close') {
        this.addRow(takeUpTo(index + 1));
      } else if (depth === 2 && mark === 'close') {
        this.inRows = false;
      }
    });
    this.unfinished += piece.slice(start);
  }

  /** A statement that fails after its first rows sends the error where the next row would be. */
  private addRow(text: string): void {
    if (text.startsWith('{')) throw new ApiError((JSON.parse(text) as { error: Problem }).error);
    this.rows.push(text);
  }

  whole(): Result {
    try {
      const { columns, notices } = JSON.parse(this.envelope + this.unfinished) as Result;
      return { columns, rows: this.rows, notices };
    } catch {
      throw brokenOff();
    }
  }

  start(stoppedAt: 'rows' | 'bytes'): Result {
    const head = JSON.parse(`${this.envelope}]}`) as { columns: Column[]; early_notices?: string[] };
    return { columns: head.columns, rows: this.rows.slice(0, MAX_ROWS), notices: head.early_notices ?? [], stoppedAt };
  }
}

const brokenOff = () =>
  new ApiError({
    kind: 'unreachable',
    message: 'The reply broke off before its end.',
    hint: 'If the statement failed, Recent queries has its error.',
  });

export async function runStatement(sql: string, signal: AbortSignal, onRows: (count: number) => void): Promise<Result> {
  const stream = (await sendInSession('/sql', { sql }, signal)).body?.getReader();
  if (!stream) throw brokenOff();
  const [reply, decoder] = [new ReplyReader(), new TextDecoder()];
  try {
    for (let bytes = 0; ;) {
      const { done, value } = await stream.read().catch(() => Promise.reject(brokenOff()));
      if (done) return reply.whole();
      reply.add(decoder.decode(value, { stream: true }));
      bytes += value.length;
      if (reply.rows.length > MAX_ROWS) return reply.start('rows');
      if (bytes > MAX_MEBIBYTES * 2 ** 20) return reply.start('bytes');
      onRows(reply.rows.length);
    }
  } finally {
    // Closing the connection stops a statement whose rows are no longer wanted.
    stream.cancel().catch(() => undefined);
  }
}
