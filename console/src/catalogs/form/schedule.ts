import type { Schedule } from '../../api/types';
import { cronOf, isZeroDuration, rhythmOf, type Rhythm } from '../cron';

export interface ScheduleDraft {
  isOn: boolean;
  rhythm: Rhythm;
  zone: string;
  schemas: string[] | null;
  outage: 'default' | 'limit' | 'off';
  maxAge: string;
}

export function draftOf(schedule?: Schedule | null): ScheduleDraft {
  const age = schedule?.max_snapshot_age ?? '';
  const outage = age === '' ? 'default' : isZeroDuration(age) ? 'off' : 'limit';
  return {
    isOn: !!schedule,
    rhythm: rhythmOf(schedule?.cron ?? '0 6 * * MON-FRI'),
    zone: schedule?.time_zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
    schemas: schedule?.schemas ?? null,
    outage,
    maxAge: outage === 'limit' ? age : '',
  };
}

export function scheduleOf({ isOn, rhythm, zone, schemas, outage, maxAge }: ScheduleDraft): Schedule | null {
  if (!isOn) return null;
  const age = { default: null, limit: maxAge.trim(), off: '0' }[outage];
  return { cron: cronOf(rhythm), time_zone: zone, schemas, max_snapshot_age: age };
}
