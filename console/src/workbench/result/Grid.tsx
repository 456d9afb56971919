import { useId, useMemo, useRef, useState } from 'preact/hooks';
import { elementsOf } from '../../api/json-text';
import type { Result } from '../../api/sql';
import { formatNumber } from '../../format';
import { clamp, offsetShowing, px, range } from '../../ui/geometry';
import { useViewport } from '../../ui/hooks';
import { CellDialog } from './CellDialog';
import { isNull, isNumeric, textOf } from './cells';
import { columnEdges, gutterWidth, HEADER_HEIGHT, ROW_HEIGHT, verticalScale } from './layout';

const SPARE_ROWS = 6;
const SPARE_WIDTH = 200;
const SHOWN_CHARACTERS = 200;

type Place = [row: number, column: number];

export function Grid({ result }: { result: Result }) {
  const { columns, rows } = result;
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const viewport = useViewport(scroller);
  const [[activeRow, activeColumn], setActive] = useState<Place>([0, 0]);
  const [isInspecting, setInspecting] = useState(false);
  const edges = useMemo(() => columnEdges(result), [result]);
  const edge = (column: number) => edges[column] ?? 0;

  const gutter = gutterWidth(rows.length);
  const bodyHeight = Math.max(0, viewport.height - HEADER_HEIGHT);
  const { height, scale } = verticalScale(rows.length, bodyHeight);
  const top = Math.round(viewport.top * scale);
  const page = Math.max(1, Math.floor(bodyHeight / ROW_HEIGHT));
  const firstRow = Math.floor(top / ROW_HEIGHT);
  const shownRows = range(Math.max(0, firstRow - SPARE_ROWS), Math.min(rows.length, firstRow + page + SPARE_ROWS));
  const shownColumns = range(0, columns.length).filter(
    (column) =>
      edge(column + 1) > viewport.left - SPARE_WIDTH && edge(column) < viewport.left + viewport.width + SPARE_WIDTH,
  );
  const activeCell = () => elementsOf(rows[activeRow] ?? '[]')[activeColumn] ?? 'null';
  const attributesOf = (column: number) => ({
    class: isNumeric(columns[column]?.type ?? '') ? 'cell number' : 'cell',
    style: { left: px(gutter + edge(column)), width: px(edge(column + 1) - edge(column)) },
    'aria-colindex': column + 2,
  });

  function moveTo([wantedRow, wantedColumn]: Place) {
    const [row, column] = [clamp(wantedRow, 0, rows.length - 1), clamp(wantedColumn, 0, columns.length - 1)];
    scroller.current?.scrollTo(
      offsetShowing(edge(column), edge(column + 1), viewport.left, viewport.width - gutter),
      offsetShowing(row * ROW_HEIGHT, (row + 1) * ROW_HEIGHT, top, bodyHeight) / scale,
    );
    setActive([row, column]);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (rows.length === 0 || event.altKey) return;
    const isFar = event.ctrlKey || event.metaKey;
    const moves: Partial<Record<string, Place>> = {
      ArrowUp: [activeRow - 1, activeColumn],
      ArrowDown: [activeRow + 1, activeColumn],
      ArrowLeft: [activeRow, activeColumn - 1],
      ArrowRight: [activeRow, activeColumn + 1],
      PageUp: [activeRow - page, activeColumn],
      PageDown: [activeRow + page, activeColumn],
      Home: [isFar ? 0 : activeRow, 0],
      End: [isFar ? rows.length : activeRow, columns.length],
    };
    const move = moves[event.key];
    if (move) moveTo(move);
    else if (event.key === 'Enter') setInspecting(true);
    else return;
    event.preventDefault();
  }

  const inspected = isInspecting && columns[activeColumn];
  return (
    <>
      <div
        ref={scroller}
        class="grid"
        role="grid"
        tabIndex={0}
        aria-label="Result"
        aria-readonly
        aria-rowcount={rows.length + 1}
        aria-colcount={columns.length + 1}
        aria-activedescendant={shownRows.includes(activeRow) && shownColumns.includes(activeColumn) ? id : undefined}
        style={{ '--width': px(gutter + edge(columns.length)), '--gutter': px(gutter) }}
        onKeyDown={onKeyDown}
      >
        <div class="grid-header" role="row" aria-rowindex={1} style={{ height: px(HEADER_HEIGHT) }}>
          <div class="gutter" role="columnheader" aria-colindex={1}>
            <span class="unseen">Row</span>
          </div>
          {shownColumns.map((column) => (
            <div
              key={column}
              {...attributesOf(column)}
              role="columnheader"
              title={`${columns[column]?.name ?? ''}\n${columns[column]?.type ?? ''}`}
            >
              <strong class="clipped">{columns[column]?.name}</strong>
              <small class="clipped">{columns[column]?.type}</small>
            </div>
          ))}
        </div>
        <div class="grid-body" role="rowgroup" style={{ height: px(height) }}>
          {shownRows.map((row) => {
            const cells = elementsOf(rows[row] ?? '[]');
            const style = { top: px(row * ROW_HEIGHT - top + viewport.top), height: px(ROW_HEIGHT) };
            return (
              <div key={row} role="row" aria-rowindex={row + 2} style={style}>
                <div class="gutter" role="rowheader" aria-colindex={1}>
                  {formatNumber(row + 1)}
                </div>
                {shownColumns.map((column) => {
                  const [cell, isActive] = [cells[column] ?? 'null', row === activeRow && column === activeColumn];
                  return (
                    <div
                      key={column}
                      {...attributesOf(column)}
                      id={isActive ? id : undefined}
                      role="gridcell"
                      aria-selected={isActive}
                      onPointerDown={() => setActive([row, column])}
                      onDblClick={() => setInspecting(true)}
                    >
                      {isNull(cell) ? (
                        <span class="null">NULL</span>
                      ) : (
                        textOf(cell).slice(0, SHOWN_CHARACTERS).replace(/\r?\n/g, '↵')
                      )}
                    </div>
                  );
                })}
              </div>
            );
          })}
        </div>
        {rows.length === 0 && <p class="grid-empty muted">No rows</p>}
      </div>
      {inspected && (
        <CellDialog column={inspected} row={activeRow} cell={activeCell()} onClose={() => setInspecting(false)} />
      )}
    </>
  );
}
