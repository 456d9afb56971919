import { syntaxTree } from '@codemirror/language';
import type { EditorState } from '@codemirror/state';
import { language } from './dialect';

export interface Span {
  from: number;
  to: number;
}

export interface Statement extends Span {
  sql: string;
}

/** Splits at the semicolons that are tokens, since the tree's own statements run on after an unclosed bracket. */
function spansIn(tree: ReturnType<typeof syntaxTree>): Span[] {
  const spans: Span[] = [];
  let open: Span | undefined;
  tree.iterate({
    enter({ name, from, to, node }) {
      if (name === ';') open = undefined;
      else if (name === 'Script' || name.endsWith('Comment') || from === to || node.firstChild) return;
      else if (open) open.to = to;
      else spans.push((open = { from, to }));
    },
  });
  return spans;
}

/** Parses afresh, because the editor's tree covers only what has been in view. */
export function statementsIn(state: EditorState, { from, to }: Span = { from: 0, to: state.doc.length }): Statement[] {
  const text = state.sliceDoc(from, to);
  return spansIn(language.parser.parse(text)).map((span) => ({
    from: from + span.from,
    to: from + span.to,
    sql: text.slice(span.from, span.to),
  }));
}

/** The comments above a statement belong to it, and blank lines to the one before. */
function atCursor<T extends Span>(state: EditorState, spans: T[]): T | undefined {
  const cursor = state.selection.main.head;
  const line = state.doc.lineAt(cursor);
  const index = spans.findLastIndex(({ from }) => from <= cursor);
  const [before, after] = [spans[index], spans[index + 1]];
  const isOwnLine = before && (before.to >= line.from || /^\s*(;|$)/.test(line.text));
  return isOwnLine ? before : (after ?? before);
}

/** Those that are selected, or else the one at the cursor. */
export function chosenStatements(state: EditorState): Statement[] {
  if (!state.selection.main.empty) return statementsIn(state, state.selection.main);
  const statement = atCursor(state, statementsIn(state));
  return statement ? [statement] : [];
}

/** Quick enough for each key press. */
export function spanAtCursor(state: EditorState): Span | undefined {
  return atCursor(state, spansIn(syntaxTree(state)));
}
