import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';

interface Props<T extends string> {
  label: string;
  titles: Record<T, string>;
  value: T;
  onChange: (value: T) => void;
  /** Stands at the end of the row of tabs. */
  aside: ComponentChildren;
  children: ComponentChildren;
}

export function Tabs<T extends string>({ label, titles, value, onChange, aside, children }: Props<T>) {
  const id = useId();
  const tabs = Object.keys(titles) as T[];

  function onKeyDown({ key }: KeyboardEvent) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const next = step && tabs.at((tabs.indexOf(value) + step) % tabs.length);
    if (!next) return;
    onChange(next);
    document.getElementById(`${id}-${next}`)?.focus();
  }

  return (
    <section class="tabs" aria-label={label}>
      <div class="tab-bar">
        <div role="tablist" aria-label={label} onKeyDown={onKeyDown}>
          {tabs.map((tab) => (
            <button
              key={tab}
              id={`${id}-${tab}`}
              type="button"
              role="tab"
              aria-selected={tab === value}
              aria-controls={id}
              tabIndex={tab === value ? 0 : -1}
              onClick={() => onChange(tab)}
            >
              {titles[tab]}
            </button>
          ))}
        </div>
        {aside}
      </div>
      <div id={id} role="tabpanel" aria-labelledby={`${id}-${value}`}>
        {children}
      </div>
    </section>
  );
}
