// Results stay the JSON text that the server wrote, since JSON.parse would round BIGINT and DECIMAL.

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPENING_BRACKET = 0x5b;
const CLOSING_BRACKET = 0x5d;
const OPENING_BRACE = 0x7b;
const CLOSING_BRACE = 0x7d;

export type Mark = 'open' | 'close' | 'comma';

/** Finds the structure of JSON text that arrives in pieces. */
export class JsonScanner {
  private depth = 0;
  private inString = false;
  private isEscaped = false;

  /** A bracket and the commas directly within it have the same `depth`, which is 1 for the outermost. */
  scan(text: string, visit: (mark: Mark, index: number, depth: number) => void): void {
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (this.isEscaped) this.isEscaped = false;
      else if (code === QUOTE) this.inString = !this.inString;
      else if (this.inString) this.isEscaped = code === BACKSLASH;
      else if (code === COMMA) visit('comma', index, this.depth);
      else if (code === OPENING_BRACKET || code === OPENING_BRACE) visit('open', index, ++this.depth);
      else if (code === CLOSING_BRACKET || code === CLOSING_BRACE) visit('close', index, this.depth--);
    }
  }
}

/** The text of each element of a JSON array. */
export function elementsOf(array: string): string[] {
  const elements: string[] = [];
  let start = 0;
  new JsonScanner().scan(array, (mark, index, depth) => {
    if (depth !== 1) return;
    if (mark !== 'open' && index > start) elements.push(array.slice(start, index).trim());
    start = index + 1;
  });
  return elements;
}

export function indented(json: string): string {
  let [text, start] = ['', 0];
  new JsonScanner().scan(json, (mark, index, depth) => {
    const end = mark === 'close' ? index : index + 1;
    const isEmpty = /^(\[]|\{})/.test(json.slice(end - 1, end + 1));
    text += json.slice(start, end) + (isEmpty ? '' : `\n${'  '.repeat(mark === 'close' ? depth - 1 : depth)}`);
    start = end;
  });
  return text + json.slice(start);
}
