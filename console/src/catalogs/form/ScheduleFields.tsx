import { useCallback, useMemo } from 'preact/hooks';
import { previewSchedule } from '../../api/catalogs';
import { formatTime } from '../../format';
import { ProblemCallout } from '../../ui/Callout';
import { Field, SelectField, TextField } from '../../ui/Field';
import { useLoad } from '../../ui/hooks';
import { cronOf, WEEKDAYS, type Rhythm } from '../cron';
import { SchemaChoice, type SchemaLister } from '../SchemaChoice';
import type { ScheduleDraft } from './schedule';

const PREVIEW_DELAY_MS = 200;
const KINDS = [
  ['none', 'No schedule'],
  ['quarter-hourly', 'Every 15 minutes'],
  ['hourly', 'Hourly'],
  ['daily', 'Daily'],
  ['weekly', 'Weekly'],
  ['cron', 'Cron expression'],
] as const;
const OUTAGES = [
  ['default', 'Use the snapshot for two intervals'],
  ['limit', 'Use the snapshot up to an age'],
  ['off', 'Fail queries'],
] as const;

interface Props {
  draft: ScheduleDraft;
  /** Missing until the connection has passed its test. */
  listSchemas?: SchemaLister;
  onChange: (draft: ScheduleDraft) => void;
}

export function ScheduleFields({ draft, listSchemas, onChange }: Props) {
  const { isOn, rhythm, zone, outage } = draft;
  const set = (part: Partial<ScheduleDraft>) => onChange({ ...draft, ...part });
  const setRhythm = (part: Partial<Rhythm>) => set({ isOn: true, rhythm: { ...rhythm, ...part } });
  const zones = useMemo(() => [...new Set(['UTC', ...[zone, ...Intl.supportedValuesOf('timeZone')].sort()])], [zone]);
  const kind = isOn ? rhythm.kind : 'none';
  return (
    <>
      <div class="fields">
        <SelectField
          label="Repeat"
          options={KINDS}
          value={kind}
          onChange={(chosen) => (chosen === 'none' ? set({ isOn: false }) : setRhythm({ kind: chosen }))}
        />
        {isOn && (
          <SelectField
            label="Time zone"
            options={zones.map((name) => [name, name])}
            value={zone}
            onChange={(name) => set({ zone: name })}
          />
        )}
        {kind === 'weekly' && (
          <SelectField<string>
            label="Day"
            options={WEEKDAYS}
            value={rhythm.weekday}
            onChange={(weekday) => setRhythm({ weekday })}
          />
        )}
        {(kind === 'daily' || kind === 'weekly') && (
          <Field label="Time" required>
            {(control) => (
              <input
                {...control}
                type="time"
                value={rhythm.time}
                onInput={(event) => setRhythm({ time: event.currentTarget.value })}
              />
            )}
          </Field>
        )}
        {kind === 'cron' && (
          <TextField
            label="Cron expression"
            help="Minute, hour, day, month and weekday."
            required
            value={rhythm.cron}
            onChange={(cron) => setRhythm({ cron })}
          />
        )}
      </div>
      {isOn && (
        <>
          <NextRuns cron={cronOf(rhythm)} zone={zone} />
          <div class="fields">
            <SelectField
              label="In an outage"
              help="While the metastore is unreachable. Such results state the snapshot’s age."
              options={OUTAGES}
              value={outage}
              onChange={(chosen) => set({ outage: chosen })}
            />
            {outage === 'limit' && (
              <TextField
                label="Maximum snapshot age"
                help="Such as 6h or 2days."
                required
                value={draft.maxAge}
                onChange={(maxAge) => set({ maxAge })}
              />
            )}
          </div>
          {listSchemas && (
            <div class="field">
              <span class="field-label">Schemas to refresh</span>
              <SchemaChoice
                label="Schemas to refresh"
                list={listSchemas}
                value={draft.schemas}
                onChange={(schemas) => set({ schemas })}
              />
            </div>
          )}
        </>
      )}
    </>
  );
}

/** The server may know a zone that the browser does not. */
function formatIn(zone: string, time: string): string {
  try {
    return formatTime(time, zone);
  } catch {
    return formatTime(time, 'UTC');
  }
}

function NextRuns({ cron, zone }: { cron: string; zone: string }) {
  const preview = useCallback((signal: AbortSignal) => previewSchedule(cron, zone, signal), [cron, zone]);
  const { value, problem, isLoading } = useLoad(preview, PREVIEW_DELAY_MS);
  if (problem) return <ProblemCallout problem={problem} />;
  return (
    <div class="next-runs" aria-busy={isLoading}>
      <h3>Next runs</h3>
      <ol aria-label="Next runs">
        {value?.map((time) => (
          <li key={time}>{formatIn(zone, time)}</li>
        ))}
      </ol>
    </div>
  );
}
