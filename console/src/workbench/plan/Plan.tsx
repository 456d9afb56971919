import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Dialog } from '../../ui/Dialog';
import { Icon } from '../../ui/Icon';
import { Empty } from '../../ui/Placeholder';
import { secondsOf, totalSeconds, type PlanNode } from './parse';

const titleOf = ({ name }: PlanNode) => name.replace(/Exec$/, '');

export function Plan({ root }: { root?: PlanNode }) {
  const [opened, setOpened] = useState<PlanNode>();
  const scroller = useRef<HTMLDivElement>(null);
  // The first step is in the middle of a plan, which may be wider than the pane.
  useLayoutEffect(() => {
    const element = scroller.current;
    element?.scrollTo((element.scrollWidth - element.clientWidth) / 2, 0);
  }, [root]);
  if (!root) {
    return (
      <Empty icon="plan" title="No plan yet">
        <p>Explain draws the plan of a query. Explain analyze also runs it, and adds each step’s rows and time.</p>
      </Empty>
    );
  }
  return (
    <div ref={scroller} class="scrolling">
      <ul class="plan" aria-label="Plan">
        <Step node={root} total={totalSeconds(root)} onOpen={setOpened} />
      </ul>
      {opened && (
        <Dialog title={titleOf(opened)} onClose={() => setOpened(undefined)}>
          <pre class="value" tabIndex={0}>
            {[opened.settings, [...opened.metrics].map(([key, value]) => `${key} = ${value}`).join('\n')]
              .join('\n\n')
              .trim() || 'It has no settings.'}
          </pre>
        </Dialog>
      )}
    </div>
  );
}

interface StepProps {
  node: PlanNode;
  /** The seconds that all steps took together. */
  total: number;
  onOpen: (node: PlanNode) => void;
}

function Step({ node, total, onOpen }: StepProps) {
  const [rows, time] = [node.metrics.get('output_rows'), node.metrics.get('elapsed_compute')];
  return (
    <li>
      <button type="button" class="plan-step" onClick={() => onOpen(node)}>
        <span class="row">
          {node.inputs.length === 0 && <Icon name="table" />}
          <strong class="grow clipped">{titleOf(node)}</strong>
          {rows && (
            <span class="help unbroken">
              {[`${rows} ${rows === '1' ? 'row' : 'rows'}`, time].filter(Boolean).join(' · ')}
            </span>
          )}
        </span>
        {node.settings && <span class="code help clipped">{node.settings}</span>}
        {total > 0 && <span class="share" style={{ width: `${(100 * secondsOf(node)) / total}%` }} />}
      </button>
      {node.inputs.length > 0 && (
        <ul>
          {node.inputs.map((input, index) => (
            <Step key={index} node={input} total={total} onOpen={onOpen} />
          ))}
        </ul>
      )}
    </li>
  );
}
