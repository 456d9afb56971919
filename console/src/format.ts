const LOCALE = 'en-US';
const numbers = new Intl.NumberFormat(LOCALE);
const UNITS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;

export const formatNumber = (value: number): string => numbers.format(value);

export const countOf = (count: number, noun: string): string =>
  `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1) return '<1 ms';
  if (milliseconds < 999.5) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 60_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** In the browser's time zone, unless one is given. */
export function formatTime(time: string, timeZone?: string): string {
  return new Date(time).toLocaleString(LOCALE, {
    weekday: 'short',
    year: 'numeric',
    month: 'short',
    day: 'numeric',
    hour: '2-digit',
    minute: '2-digit',
    hourCycle: 'h23',
    timeZone,
    timeZoneName: 'short',
  });
}

export function formatRelative(time: string, now: number): string {
  const ahead = Date.parse(time) - now;
  const unit = UNITS.find(([, length]) => Math.abs(ahead) >= length);
  if (!unit) return ahead > 2000 ? 'in under a minute' : 'just now';
  const span = countOf(Math.round(Math.abs(ahead) / unit[1]), unit[0]);
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}
