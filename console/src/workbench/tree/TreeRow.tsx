import { px } from '../../ui/geometry';
import { Icon } from '../../ui/Icon';
import { Time } from '../../ui/Time';
import type { RowAttributes } from '../../ui/VirtualList';
import type { Row } from './model';

const INDENT = 14;

interface Props {
  row: Row;
  attributes: RowAttributes;
  onClick: () => void;
  onInsert: (name: string) => void;
}

export function TreeRow({ row, attributes, onClick, onInsert }: Props) {
  const shared = {
    ...attributes,
    role: 'treeitem' as const,
    'aria-level': row.level,
    style: { ...attributes.style, paddingLeft: px((row.level - 1) * INDENT + 6) },
    onClick,
  };
  if ('note' in row) {
    return (
      <div {...shared} class={`${attributes.class} note ${row.note}-note`} title={row.text}>
        <span class="twisty" />
        {row.note !== 'info' && <Icon name={row.note === 'loading' ? 'spinner' : 'error'} />}
        <span class="clipped">{row.text}</span>
      </div>
    );
  }
  const { item, snapshotAt } = row;
  const place =
    row.isMatch &&
    item.kind !== 'schema' &&
    (item.kind === 'column' ? [item.schema, item.table].join('.') : item.schema);
  return (
    <div {...shared} aria-expanded={row.source && row.isOpen} aria-posinset={row.position} aria-setsize={row.siblings}>
      <span class="twisty">{row.source && <Icon name="chevron" />}</span>
      <Icon name={item.kind} />
      <span class="name clipped" title={item.sql}>
        {item.name}
      </span>
      <span class="detail clipped">
        {snapshotAt ? (
          <>
            snapshot <Time value={snapshotAt} />
          </>
        ) : (
          place || item.detail
        )}
      </span>
      {/* For the pointer only: the keyboard has Enter. */}
      <span
        class="insert"
        aria-hidden="true"
        title="Insert into the editor (Enter)"
        onClick={(event) => {
          event.stopPropagation();
          onInsert(item.sql);
        }}
      >
        <Icon name="insert" />
      </span>
    </div>
  );
}
