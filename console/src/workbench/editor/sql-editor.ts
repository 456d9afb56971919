import { acceptCompletion, closeCompletion } from '@codemirror/autocomplete';
import { defaultKeymap, history, historyKeymap } from '@codemirror/commands';
import { bracketMatching } from '@codemirror/language';
import { EditorView, keymap, lineNumbers, placeholder } from '@codemirror/view';
import type { Position, Problem } from '../../api/types';
import { completion } from './completion';
import { language } from './dialect';
import { marks, setMistake } from './marks';
import { chosenStatements, statementsIn, type Statement } from './statements';
import { theme } from './theme';

export type Scope = 'chosen' | 'all';

/** The server counts characters, and the editor UTF-16 units. */
function offsetOf(sql: string, { line, column }: Position): number {
  const lines = sql.split('\n');
  const start = lines.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
  return Math.min(
    sql.length,
    start +
      Array.from(lines[line - 1] ?? '')
        .slice(0, column - 1)
        .join('').length,
  );
}

/** Left to itself, Chromium copies the replaced text's color into a style attribute, against the security policy. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== 'insertText' || !data || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: 'input.type', scrollIntoView: true });
    return true;
  },
});

export class SqlEditor {
  private readonly view: EditorView;

  constructor(host: HTMLElement, text: string, onRun: (scope: Scope) => void) {
    // Outside a shadow root the editor would add a <style> element, which the content security policy forbids.
    const root = host.attachShadow({ mode: 'open' });
    const running = (scope: Scope) => (view: EditorView) => {
      closeCompletion(view);
      onRun(scope);
      return true;
    };
    this.view = new EditorView({
      root,
      parent: root,
      doc: text,
      extensions: [
        keymap.of([
          { key: 'Mod-Enter', run: running('chosen'), shift: running('all') },
          { key: 'Tab', run: acceptCompletion },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        EditorView.contentAttributes.of({ 'aria-label': 'SQL' }),
        placeholder('SELECT * FROM catalog.schema.table'),
        language,
        lineNumbers(),
        history(),
        bracketMatching(),
        typeOverSelection,
        completion,
        marks,
        theme,
      ],
    });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  statements(scope: Scope): Statement[] {
    return scope === 'all' ? statementsIn(this.view.state) : chosenStatements(this.view.state);
  }

  focus(): void {
    this.view.focus();
  }

  insertName(name: string): void {
    const { state } = this.view;
    const { from } = state.selection.main;
    const gap = /[\w"]/.test(state.sliceDoc(Math.max(0, from - 1), from)) ? ' ' : '';
    this.view.dispatch(state.replaceSelection(gap + name), { scrollIntoView: true });
    this.focus();
  }

  /** Adds a statement after the others, and puts the cursor in it. */
  append(sql: string): void {
    const [last, { length }] = [this.statements('all').at(-1), this.view.state.doc];
    const isOpen = last && !/^\s*;/.test(this.view.state.sliceDoc(last.to));
    const changes = this.view.state.changes([
      ...(isOpen ? [{ from: last.to, insert: ';' }] : []),
      { from: length, insert: (length ? '\n\n' : '') + sql },
    ]);
    this.view.dispatch({ changes, selection: { anchor: changes.newLength }, scrollIntoView: true });
    this.focus();
  }

  /** Where an error's position is in the editor, unless the statement has been edited since. */
  locate({ from, to, sql }: Statement, position?: Position): (Position & { offset: number }) | undefined {
    const { state } = this.view;
    if (!position || state.sliceDoc(from, to) !== sql) return undefined;
    const offset = from + offsetOf(sql, position);
    const line = state.doc.lineAt(offset);
    return { offset, line: line.number, column: offset - line.from + 1 };
  }

  markMistake(statement: Statement, { message, hint, position }: Problem): void {
    const at = this.locate(statement, position)?.offset;
    if (at === undefined) return;
    const explanation = [message, hint].join('\n').trim();
    this.view.dispatch({ effects: [setMistake.of({ at, explanation }), EditorView.scrollIntoView(at)] });
  }

  clearMistake(): void {
    this.view.dispatch({ effects: setMistake.of(null) });
  }

  goTo(offset: number): void {
    this.view.dispatch({ selection: { anchor: Math.min(offset, this.view.state.doc.length) }, scrollIntoView: true });
    this.focus();
  }

  destroy(): void {
    this.view.destroy();
  }
}
