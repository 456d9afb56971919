import { indented } from '../../api/json-text';
import type { Column } from '../../api/types';
import { formatNumber } from '../../format';
import { Dialog } from '../../ui/Dialog';
import { isNested, isNull, textOf } from './cells';

interface Props {
  column: Column;
  row: number;
  cell: string;
  onClose: () => void;
}

export function CellDialog({ column, row, cell, onClose }: Props) {
  return (
    <Dialog title={column.name} onClose={onClose}>
      <p class="muted">
        Row {formatNumber(row + 1)} · {column.type}
      </p>
      <pre class="value" tabIndex={0}>
        {isNull(cell) ? <span class="null">NULL</span> : isNested(cell) ? indented(cell) : textOf(cell)}
      </pre>
    </Dialog>
  );
}
