// A cell is the JSON text of its value.

export const isNull = (cell: string): boolean => cell === 'null';

export const isText = (cell: string): boolean => cell.startsWith('"');

export const isNested = (cell: string): boolean => cell.startsWith('[') || cell.startsWith('{');

export const textOf = (cell: string): string =>
  isText(cell) ? (JSON.parse(cell) as string) : isNull(cell) ? 'NULL' : cell;

export const isNumeric = (type: string): boolean =>
  /^(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\))$/.test(type);
