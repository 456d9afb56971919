// Where the grid's rows and columns are.

import { elementsOf } from '../../api/json-text';
import type { Result } from '../../api/sql';
import { formatNumber } from '../../format';
import { clamp, range } from '../../ui/geometry';
import { isText } from './cells';

export const ROW_HEIGHT = 28;
export const HEADER_HEIGHT = 46;

/** Browsers cannot lay out an element as tall as a million rows, so beyond this the scroll bar is scaled. */
const MAX_HEIGHT = 8_000_000;
const CHARACTER_WIDTH = 8;
const PADDING = 26;
const SAMPLED_ROWS = 100;

export const widthFor = (characters: number): number => Math.ceil(characters * CHARACTER_WIDTH) + PADDING;

export const gutterWidth = (rows: number): number => widthFor(Math.max(2, formatNumber(rows).length));

/** The left edge of each column, and the right edge of the last. Widths come from the first rows and a spread of others. */
export function columnEdges({ columns, rows }: Result): number[] {
  const spread = range(0, SAMPLED_ROWS).flatMap((index) => [
    index,
    Math.floor(((index + 1) * (rows.length - 1)) / SAMPLED_ROWS),
  ]);
  const sample = [...new Set(spread)].map((index) => elementsOf(rows[index] ?? '[]'));
  let edge = 0;
  const edges = columns.map(({ name, type }, column) => {
    const lengths = sample.map(({ [column]: cell = '' }) => cell.length - (isText(cell) ? 2 : 0));
    return (edge += widthFor(clamp(Math.max(name.length + 1, Math.min(type.length, 16), ...lengths), 8, 56)));
  });
  return [0, ...edges];
}

/** The height to scroll through, and how many pixels of rows pass for each pixel of it. */
export function verticalScale(rows: number, windowHeight: number): { height: number; scale: number } {
  const full = rows * ROW_HEIGHT;
  if (full <= MAX_HEIGHT) return { height: full, scale: 1 };
  return { height: MAX_HEIGHT, scale: (full - windowHeight) / (MAX_HEIGHT - windowHeight) };
}
