export const WEEKDAYS = [
  ['MON', 'Monday'],
  ['TUE', 'Tuesday'],
  ['WED', 'Wednesday'],
  ['THU', 'Thursday'],
  ['FRI', 'Friday'],
  ['SAT', 'Saturday'],
  ['SUN', 'Sunday'],
] as const;

/** A cron expression as the form shows it. Each kind uses only some of the fields. */
export interface Rhythm {
  kind: 'quarter-hourly' | 'hourly' | 'daily' | 'weekly' | 'cron';
  time: string;
  weekday: string;
  cron: string;
}

const QUARTER_HOURLY = '*/15 * * * *';
const HOURLY = '0 * * * *';

export function rhythmOf(cron: string): Rhythm {
  const custom: Rhythm = { kind: 'cron', time: '06:00', weekday: 'MON', cron };
  if (cron === QUARTER_HOURLY) return { ...custom, kind: 'quarter-hourly' };
  if (cron === HOURLY) return { ...custom, kind: 'hourly' };
  const [, minute, hour, weekday = ''] = /^(\d\d?) (\d\d?) \* \* (\S+)$/.exec(cron) ?? [];
  if (!minute || !hour) return custom;
  const time = `${hour.padStart(2, '0')}:${minute.padStart(2, '0')}`;
  if (weekday === '*') return { ...custom, kind: 'daily', time };
  return WEEKDAYS.some(([day]) => day === weekday) ? { ...custom, kind: 'weekly', time, weekday } : custom;
}

export function cronOf({ kind, time, weekday, cron }: Rhythm): string {
  const [hour = 0, minute = 0] = time.split(':').map(Number);
  return {
    'quarter-hourly': QUARTER_HOURLY,
    hourly: HOURLY,
    daily: `${minute} ${hour} * * *`,
    weekly: `${minute} ${hour} * * ${weekday}`,
    cron: cron.trim(),
  }[kind];
}

export function describeCron(cron: string, zone: string): string {
  const { kind, time, weekday } = rhythmOf(cron);
  return {
    'quarter-hourly': 'Every 15 minutes',
    hourly: 'Hourly',
    daily: `Daily at ${time} (${zone})`,
    weekly: `${new Map<string, string>(WEEKDAYS).get(weekday) ?? weekday}s at ${time} (${zone})`,
    cron: `${cron} (${zone})`,
  }[kind];
}

export const isZeroDuration = (duration: string): boolean => /^0+\s*[a-z]*$/.test(duration);
