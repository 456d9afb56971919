import { syntaxTree } from '@codemirror/language';
import { StateEffect, StateField, type EditorState } from '@codemirror/state';
import { Decoration, EditorView, type DecorationSet } from '@codemirror/view';
import { range } from '../../ui/geometry';
import { spanAtCursor } from './statements';

export const setMistake = StateEffect.define<{ at: number; explanation: string } | null>();

function mistakeAt(state: EditorState, at: number, explanation: string): DecorationSet {
  const token = syntaxTree(state).resolveInner(at, 1);
  const { from, to } = token.firstChild ? { from: Math.max(0, at - 1), to: at } : token;
  if (from === to) return Decoration.none;
  return Decoration.set(Decoration.mark({ class: 'cm-mistake', attributes: { title: explanation } }).range(from, to));
}

/** Underlines the place of an error, until the text changes. */
const mistake = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update(marks, { effects, docChanged, startState }) {
    const effect = effects.find((each) => each.is(setMistake));
    if (effect?.value) return mistakeAt(startState, effect.value.at, effect.value.explanation);
    return effect || docChanged ? Decoration.none : marks;
  },
  provide: (field) => EditorView.decorations.from(field),
});

const statementLine = Decoration.line({ class: 'cm-statement' });

/** A bar beside the statement that would run. */
const currentStatement = EditorView.decorations.compute(['doc', 'selection'], (state) => {
  const span = state.selection.main.empty && spanAtCursor(state);
  if (!span) return Decoration.none;
  const lines = range(state.doc.lineAt(span.from).number, state.doc.lineAt(span.to).number + 1);
  return Decoration.set(lines.map((number) => statementLine.range(state.doc.line(number).from)));
});

export const marks = [mistake, currentStatement];
