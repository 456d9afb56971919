import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useTitle } from './hooks';
import { Icon } from './Icon';

interface Props {
  title: string;
  parent?: { title: string; link: string };
  summary?: ComponentChildren;
  actions?: ComponentChildren;
  isNarrow?: boolean;
  children: ComponentChildren;
}

export function Page({ title, parent, summary, actions, isNarrow, children }: Props) {
  const heading = useRef<HTMLHeadingElement>(null);
  useTitle(title);
  // A new page starts at its top for the keyboard and for screen readers too.
  useLayoutEffect(() => heading.current?.focus(), []);
  return (
    <main class="page">
      <div class={isNarrow ? 'page-body narrow' : 'page-body'}>
        <header class="page-header">
          <div>
            {parent && (
              <a class="parent-link" href={parent.link}>
                <Icon name="chevron" />
                {parent.title}
              </a>
            )}
            <h1 ref={heading} tabIndex={-1}>
              {title}
            </h1>
            {summary && <div class="row muted">{summary}</div>}
          </div>
          <div class="row">{actions}</div>
        </header>
        {children}
      </div>
    </main>
  );
}
