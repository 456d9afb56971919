import { Button } from '../ui/Button';
import type { Scope } from './editor/sql-editor';
import type { Mode } from './runner';

export const MODIFIER = navigator.userAgent.includes('Mac') ? '⌘' : 'Ctrl';

interface Props {
  isRunning: boolean;
  onRun: (scope: Scope, mode: Mode) => void;
  onCancel: () => void;
}

export function Toolbar({ isRunning, onRun, onCancel }: Props) {
  return (
    <div class="toolbar">
      <Button
        look="primary"
        icon="run"
        title={`Runs the selection, or the statement at the cursor (${MODIFIER}+Enter)`}
        isBusy={isRunning}
        onClick={() => onRun('chosen', 'run')}
      >
        Run
      </Button>
      <Button
        title={`Runs every statement in turn (${MODIFIER}+Shift+Enter)`}
        isDisabled={isRunning}
        onClick={() => onRun('all', 'run')}
      >
        Run all
      </Button>
      <Button look="quiet" icon="stop" isDisabled={!isRunning} onClick={onCancel}>
        Cancel
      </Button>
      <span class="grow" />
      <Button
        look="quiet"
        icon="plan"
        title="Draws the plan without running the query"
        isDisabled={isRunning}
        onClick={() => onRun('chosen', 'EXPLAIN')}
      >
        Explain
      </Button>
      <Button
        look="quiet"
        icon="clock"
        title="Runs the query, and draws the plan with each step’s rows and time"
        isDisabled={isRunning}
        onClick={() => onRun('chosen', 'EXPLAIN ANALYZE')}
      >
        Explain analyze
      </Button>
    </div>
  );
}
