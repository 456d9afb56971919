import type { ComponentChildren } from 'preact';
import type { Problem } from '../api/types';
import { Icon } from './Icon';

interface Props {
  tone: 'error' | 'warning' | 'info';
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Callout({ tone, actions, children }: Props) {
  return (
    <div class={`callout ${tone}`}>
      <Icon name={tone} />
      <div class="callout-text" role={tone === 'error' ? 'alert' : 'status'}>
        {children}
      </div>
      {actions && <div class="row">{actions}</div>}
    </div>
  );
}

export function ListCallout({ tone, texts }: { tone: Props['tone']; texts: string[] }) {
  if (texts.length === 0) return null;
  return (
    <Callout tone={tone}>
      <ul>
        {texts.map((text, index) => (
          <li key={index}>{text}</li>
        ))}
      </ul>
    </Callout>
  );
}

export function ProblemCallout({ problem, actions }: { problem?: Problem; actions?: ComponentChildren }) {
  if (!problem) return null;
  return (
    <Callout tone="error" actions={actions}>
      <p>{problem.message}</p>
      {problem.hint && <p class="muted">{problem.hint}</p>}
    </Callout>
  );
}
