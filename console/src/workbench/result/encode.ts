import { elementsOf } from '../../api/json-text';
import type { Result } from '../../api/sql';
import { isNull, isText, textOf } from './cells';

const ROWS_PER_PART = 10_000;

/** Spreadsheets run such text as a formula, even in quotes. */
const FORMULA = /^([\t\r]|\s*[=+\-@])/;

/** In parts, between which the page can paint. */
async function encodeRows(rows: string[], encode: (cells: string[], index: number) => string): Promise<Blob[]> {
  const parts = [];
  for (let start = 0; start < rows.length; start += ROWS_PER_PART) {
    const lines = rows.slice(start, start + ROWS_PER_PART).map((row, index) => encode(elementsOf(row), start + index));
    parts.push(new Blob([lines.join('')]));
    await new Promise((resolve) => setTimeout(resolve));
  }
  return parts;
}

/** Quotes tell empty text from NULL, and guard the separators of other locales too. */
const quoted = (field: string) => (/^$|[",;\t\r\n]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field);

const textField = (text: string) => quoted(FORMULA.test(text) ? `'${text}` : text);

const csvField = (cell: string) => (isNull(cell) ? '' : isText(cell) ? textField(textOf(cell)) : quoted(cell));

export async function toCsv({ columns, rows }: Result): Promise<Blob> {
  const header = `${columns.map(({ name }) => textField(name)).join(',')}\r\n`;
  return new Blob([header, ...(await encodeRows(rows, (cells) => `${cells.map(csvField).join(',')}\r\n`))], {
    type: 'text/csv',
  });
}

/** Columns may share a name, and a reader of JSON would keep only one of them. */
function distinctKeys(names: string[]): string[] {
  const taken = new Set(names);
  return names.map((name, index) => {
    if (names.indexOf(name) === index) return name;
    let number = 2;
    while (taken.has(`${name}_${number}`)) number++;
    taken.add(`${name}_${number}`);
    return `${name}_${number}`;
  });
}

export async function toJson({ columns, rows }: Result): Promise<Blob> {
  const keys = distinctKeys(columns.map(({ name }) => name)).map((key) => JSON.stringify(key));
  const object = (cells: string[]) => `{${keys.map((key, column) => `${key}:${cells[column] ?? 'null'}`).join(',')}}`;
  const parts = await encodeRows(rows, (cells, index) => `${index ? ',' : ''}\n${object(cells)}`);
  return new Blob(['[', ...parts, '\n]\n'], { type: 'application/json' });
}
