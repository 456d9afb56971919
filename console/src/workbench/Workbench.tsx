import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { editorTexts, login } from '../api/login';
import { sessionWasLost } from '../api/session';
import { useStore } from '../store';
import { Button } from '../ui/Button';
import { Callout } from '../ui/Callout';
import { px } from '../ui/geometry';
import { useTitle } from '../ui/hooks';
import { Splitter } from '../ui/Splitter';
import { SqlEditor, type Scope } from './editor/sql-editor';
import { Output } from './Output';
import { Runner, type Mode } from './runner';
import { Toolbar } from './Toolbar';
import { CatalogTree } from './tree/CatalogTree';
import { TreeModel } from './tree/model';

const CHANGES_THE_TREE = /^(create|drop|alter|attach|detach|refresh)\b/i;

export function Workbench({ user, isShown }: { user: string; isShown: boolean }) {
  const [{ tree, runner }] = useState(() => ({ tree: new TreeModel(), runner: new Runner() }));
  const [editor, setEditor] = useState<SqlEditor>();
  const [treeWidth, setTreeWidth] = useState(300);
  const [editorHeight, setEditorHeight] = useState(Math.round(innerHeight * 0.3));
  const host = useRef<HTMLDivElement>(null);
  const isSessionLost = useStore(sessionWasLost);
  useStore(runner.batch);
  useTitle(isShown ? 'Workbench' : undefined);

  useLayoutEffect(() => {
    if (!host.current) return;
    const made: SqlEditor = new SqlEditor(
      host.current,
      editorTexts.get(user) ?? '',
      (scope) => void run(made, runner, tree, scope, 'run'),
    );
    setEditor(made);
    return () => {
      if (login.value.problem) editorTexts.set(user, made.text);
      made.destroy();
      runner.cancel();
    };
  }, [user, runner, tree]);
  useEffect(() => {
    // Catalogs may have been created, changed or deleted on another page.
    if (isShown) tree.reload();
  }, [isShown, tree]);
  useEffect(() => {
    if (isSessionLost) tree.reload();
  }, [isSessionLost, tree]);
  useLayoutEffect(() => {
    if (isShown) editor?.focus();
  }, [isShown, editor]);

  return (
    <main
      class="workbench"
      hidden={!isShown}
      style={{ '--tree-width': px(treeWidth), '--editor-height': px(editorHeight) }}
    >
      <h1 class="unseen">Workbench</h1>
      <CatalogTree model={tree} onInsert={(name) => editor?.insertName(name)} />
      <Splitter
        label="Width of the tree"
        orientation="vertical"
        size={treeWidth}
        min={200}
        max={Math.round(innerWidth / 2)}
        onResize={setTreeWidth}
      />
      <div class="desk">
        <Toolbar
          isRunning={runner.isRunning}
          onRun={(scope, mode) => void (editor && run(editor, runner, tree, scope, mode))}
          onCancel={() => runner.cancel()}
        />
        {isSessionLost && (
          <Callout tone="warning" actions={<Button onClick={() => sessionWasLost.set(false)}>Dismiss</Button>}>
            The session expired, with its attachments, secrets, settings and temporary tables. A new one has started.
          </Callout>
        )}
        <div ref={host} class="editor" />
        <Splitter
          label="Height of the editor"
          orientation="horizontal"
          size={editorHeight}
          min={64}
          max={innerHeight - 240}
          onResize={setEditorHeight}
        />
        {editor && <Output runner={runner} editor={editor} />}
      </div>
    </main>
  );
}

async function run(editor: SqlEditor, runner: Runner, tree: TreeModel, scope: Scope, mode: Mode): Promise<void> {
  if (runner.isRunning) return;
  editor.clearMistake();
  const outcomes = await runner.run(editor.statements(scope), mode);
  const last = outcomes.at(-1);
  if (last?.problem) editor.markMistake(last.statement, last.problem);
  if (outcomes.some(({ statement }) => CHANGES_THE_TREE.test(statement.sql))) tree.reload();
}
