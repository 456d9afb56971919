import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { useStore } from '../../store';
import { Button } from '../../ui/Button';
import { Callout } from '../../ui/Callout';
import { SearchBox } from '../../ui/SearchBox';
import { VirtualList } from '../../ui/VirtualList';
import type { Row, TreeModel } from './model';
import { TreeRow } from './TreeRow';

const SEARCH_DELAY_MS = 40;

export function CatalogTree({ model, onInsert }: { model: TreeModel; onInsert: (name: string) => void }) {
  const rows = useStore(model.rows);
  const scroller = useRef<HTMLDivElement>(null);
  const [text, setText] = useState('');
  const [cursor, setCursor] = useState({ key: '', index: 0 });
  // The cursor follows its row while others come and go, and stays in place if that one goes.
  const active = useMemo(() => {
    const found = rows.findIndex(({ key }) => key === cursor.key);
    return found >= 0 ? found : Math.min(cursor.index, rows.length - 1);
  }, [rows, cursor]);
  const activate = (index: number) => setCursor({ key: rows[index]?.key ?? '', index });
  const current = rows[active];

  useEffect(() => () => model.stop(), [model]);
  useLayoutEffect(() => {
    const timer = setTimeout(() => {
      model.search(text.trim());
      setCursor({ key: '', index: 0 });
      scroller.current?.scrollTo(0, 0);
    }, SEARCH_DELAY_MS);
    return () => clearTimeout(timer);
  }, [model, text]);

  function onKey(key: string, row: Row): number | undefined {
    const parent = () => rows.findLastIndex(({ level }, index) => index < active && level < row.level);
    if (key === 'ArrowLeft' && !('item' in row && row.isOpen)) return row.level > 1 ? parent() : active;
    if (!['ArrowLeft', 'ArrowRight', ' ', 'Enter'].includes(key)) return undefined;
    if ('note' in row) row.retry?.();
    else if (key === 'Enter') onInsert(row.item.sql);
    else if (key === 'ArrowRight' && row.isOpen) return active + 1;
    else model.toggle(row);
    return active;
  }

  return (
    <aside class="sidebar" aria-label="Catalog browser">
      <div class="toolbar">
        <SearchBox
          label="Search tables and columns"
          value={text}
          onChange={setText}
          onLeave={() => scroller.current?.focus()}
        />
        <Button look="quiet" icon="refresh" label="Reload the tree" onClick={() => model.reload()} />
      </div>
      <VirtualList
        scroller={scroller}
        role="tree"
        label="Catalogs"
        rows={rows}
        active={active}
        onActivate={activate}
        onKey={onKey}
      >
        {(row, index, attributes) => (
          <TreeRow
            key={row.key}
            row={row}
            attributes={attributes}
            onInsert={onInsert}
            onClick={() => {
              activate(index);
              if ('item' in row) model.toggle(row);
            }}
          />
        )}
      </VirtualList>
      {current && 'note' in current && current.retry && (
        <Callout tone="error" actions={<Button onClick={current.retry}>Try again</Button>}>
          {current.text}
        </Callout>
      )}
    </aside>
  );
}
