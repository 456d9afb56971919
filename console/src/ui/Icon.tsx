const circle = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5';

const PATHS = {
  catalog: 'M2.5 4c0-2.7 11-2.7 11 0s-11 2.7-11 0v8c0 2.7 11 2.7 11 0V4M2.5 8c0 2.7 11 2.7 11 0',
  schema: 'M2 3.5h4l1.5 1.75H14v7.5H2z',
  table: 'M2 3h12v10H2zM2 6.5h12M6.5 6.5V13',
  view: 'M1.5 8c3-6 10-6 13 0c-3 6-10 6-13 0M8 6.25a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 0 0 0-3.5',
  column: 'M5.5 2.5h5v11h-5zM5.5 6h5',
  chevron: 'M6 4l4 4-4 4',
  check: 'M3.5 8.5l3 3 6-7',
  passed: `${circle}M5.5 8.25l1.75 1.75 3.25-3.75`,
  error: `${circle}M8 5v3.5M8 11v0`,
  info: `${circle}M8 7.5V11M8 5v0`,
  clock: `${circle}M8 4.75V8l2.25 1.5`,
  warning: 'M8 2.25l6.25 11H1.75zM8 6.75v2.5M8 11.25v0',
  run: 'M4.5 3l8 5-8 5z',
  stop: 'M4 4h8v8H4z',
  plus: 'M8 3v10M3 8h10',
  refresh: 'M13.25 9.5a5.5 5.5 0 1 1-.75-4.6M13.25 2v3.5h-3.5',
  download: 'M8 2.5V10M5 7.25l3 3 3-3M3 13.25h10',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5l3 3',
  insert: 'M2.5 8H10M7 5l3 3-3 3M13 3.5v9',
  plan: 'M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5',
  lock: 'M3.5 7.25h9v6.25h-9zM5.5 7.25V5a2.5 2.5 0 0 1 5 0v2.25',
  spinner: 'M8 2.25A5.75 5.75 0 1 1 2.25 8',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
