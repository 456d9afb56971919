import type { ComponentChildren, RefObject } from 'preact';
import { useId } from 'preact/hooks';
import { clamp, offsetShowing, px, range } from './geometry';
import { useViewport } from './hooks';

const ROW_HEIGHT = 28;
const SPARE_ROWS = 8;

export interface RowAttributes {
  id: string;
  class: string;
  style: Record<string, string>;
}

interface Props<T> {
  scroller: RefObject<HTMLDivElement | null>;
  role: 'tree' | 'listbox';
  label: string;
  rows: readonly T[];
  active: number;
  onActivate: (index: number) => void;
  /** Handles keys that do not move up or down. It returns the row to go to, or nothing for a key that it ignores. */
  onKey: (key: string, row: T) => number | undefined;
  children: (row: T, index: number, attributes: RowAttributes) => ComponentChildren;
}

/** One stop for Tab, with only the rows in view in the document. */
export function VirtualList<T>({ scroller, role, label, rows, active, onActivate, onKey, children }: Props<T>) {
  const id = useId();
  const { top, height } = useViewport(scroller);
  const page = Math.max(1, Math.floor(height / ROW_HEIGHT));
  const first = clamp(Math.floor(top / ROW_HEIGHT) - SPARE_ROWS, 0, rows.length - page);
  const shown = range(first, Math.min(rows.length, first + page + 2 * SPARE_ROWS));

  function onKeyDown(event: KeyboardEvent) {
    const [row, element] = [rows[active], scroller.current];
    if (row === undefined || !element || event.altKey || event.ctrlKey || event.metaKey) return;
    const moves: Partial<Record<string, number>> = {
      ArrowDown: active + 1,
      ArrowUp: active - 1,
      PageDown: active + page,
      PageUp: active - page,
      Home: 0,
      End: rows.length - 1,
    };
    const wanted = moves[event.key] ?? onKey(event.key, row);
    if (wanted === undefined) return;
    event.preventDefault();
    const target = clamp(wanted, 0, rows.length - 1);
    element.scrollTop = offsetShowing(target * ROW_HEIGHT, (target + 1) * ROW_HEIGHT, element.scrollTop, height);
    onActivate(target);
  }

  return (
    <div
      ref={scroller}
      class="virtual-list"
      role={role}
      tabIndex={0}
      aria-label={label}
      aria-multiselectable={role === 'listbox' || undefined}
      aria-activedescendant={shown.includes(active) ? `${id}-${active}` : undefined}
      onKeyDown={onKeyDown}
    >
      <div role="presentation" style={{ height: px(rows.length * ROW_HEIGHT) }}>
        {shown.map((index) =>
          children(rows[index] as T, index, {
            id: `${id}-${index}`,
            class: index === active ? 'list-row active' : 'list-row',
            style: { top: px(index * ROW_HEIGHT), height: px(ROW_HEIGHT) },
          }),
        )}
      </div>
    </div>
  );
}
