export const px = (length: number): string => `${length}px`;

export const clamp = (value: number, min: number, max: number): number => Math.max(min, Math.min(max, value));

/** From `start` up to but not including `end`. */
export const range = (start: number, end: number): number[] =>
  Array.from({ length: Math.max(0, end - start) }, (_, index) => start + index);

/** The scroll offset nearest to `offset` at which a window of `size` shows the span from `start` to `end`. */
export const offsetShowing = (start: number, end: number, offset: number, size: number): number =>
  Math.min(start, Math.max(offset, end - size));
