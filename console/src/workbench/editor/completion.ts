import { autocompletion, type CompletionContext, type CompletionResult } from '@codemirror/autocomplete';
import { syntaxTree } from '@codemirror/language';
import { complete } from '../../api/browse';
import { spanAtCursor } from './statements';

async function askServer(context: CompletionContext): Promise<CompletionResult | null> {
  const { state, pos, explicit } = context;
  if (/String|Comment|Number/.test(syntaxTree(state).resolveInner(pos, -1).name)) return null;
  if (!explicit && !context.matchBefore(/[\p{L}\p{N}_.]$/u)) return null;

  const span = spanAtCursor(state);
  const isWithin = span && !/^\s*;/.test(state.sliceDoc(span.to, Math.max(span.to, pos)));
  const [from, to] = isWithin ? [Math.min(span.from, pos), Math.max(span.to, pos)] : [pos, pos];
  const controller = new AbortController();
  context.addEventListener('abort', () => controller.abort(), { onDocChange: true });
  // A failure is no reason to interrupt the typing: running the statement reports it.
  const answer = await complete(state.sliceDoc(from, pos), state.sliceDoc(pos, to), controller.signal).catch(
    () => null,
  );
  // Enter after a whole word must start a new line, and not swap that word for a longer one.
  if (!answer || (!explicit && answer.candidates.includes(answer.typed))) return null;
  return { from: pos - answer.typed.length, options: answer.candidates.map((label) => ({ label })), filter: false };
}

export const completion = autocompletion({ override: [askServer], icons: false });
