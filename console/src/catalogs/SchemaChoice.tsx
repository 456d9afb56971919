import { useMemo, useRef, useState } from 'preact/hooks';
import { formatNumber } from '../format';
import { Button } from '../ui/Button';
import { Choice } from '../ui/Choice';
import { useLoad } from '../ui/hooks';
import { Icon } from '../ui/Icon';
import { LoadState } from '../ui/Placeholder';
import { SearchBox } from '../ui/SearchBox';
import { VirtualList } from '../ui/VirtualList';

export type SchemaLister = (signal: AbortSignal) => Promise<string[]>;

interface Props<Value> {
  label: string;
  /** Called only once some schemas are to be picked. */
  list: SchemaLister;
  value: Value;
  onChange: (value: Value) => void;
}

/** `null` stands for all schemas. */
export function SchemaChoice({ label, list, value, onChange }: Props<string[] | null>) {
  const lastPicked = useRef<string[]>([]);
  if (value) lastPicked.current = value;
  return (
    <div class="stack" role="group" aria-label={label}>
      <Choice
        label={label}
        options={{ all: 'All schemas', some: 'Chosen schemas' }}
        value={value ? 'some' : 'all'}
        onChange={(choice) => onChange(choice === 'some' ? lastPicked.current : null)}
      />
      {value && <Picker label={label} list={list} value={value} onChange={onChange} />}
    </div>
  );
}

function Picker({ label, list, value, onChange }: Props<string[]>) {
  const listed = useLoad(list);
  const scroller = useRef<HTMLDivElement>(null);
  const [text, setText] = useState('');
  const [active, setActive] = useState(0);
  // One that was picked earlier stays in the list, so that it can be unpicked even if it is gone.
  const [earlier] = useState(value);
  const picked = useMemo(() => new Set(value), [value]);
  const all = [...new Set([...(listed.value ?? []), ...earlier, ...value])].sort();
  const needle = text.trim().toLowerCase();
  const matches = all.filter((name) => name.toLowerCase().includes(needle));
  const toggle = (name: string) =>
    onChange(picked.has(name) ? value.filter((each) => each !== name) : [...value, name]);

  if (!listed.value && listed.isLoading) return <LoadState of={listed} label="Listing schemas" />;
  return (
    <>
      <LoadState of={listed} label="Listing schemas" />
      <div class="picker">
        <SearchBox
          label="Search schemas"
          value={text}
          onChange={(typed) => {
            setText(typed);
            setActive(0);
            scroller.current?.scrollTo(0, 0);
          }}
          onLeave={() => scroller.current?.focus()}
        />
        {matches.length === 0 && (
          <p class="picker-empty muted">{needle ? 'No schema matches.' : 'There are no schemas.'}</p>
        )}
        <VirtualList
          scroller={scroller}
          role="listbox"
          label={label}
          rows={matches}
          active={active}
          onActivate={setActive}
          onKey={(key, name) => {
            if (key !== ' ' && key !== 'Enter') return undefined;
            toggle(name);
            return active;
          }}
        >
          {(name, index, attributes) => (
            <div
              key={name}
              {...attributes}
              role="option"
              aria-selected={picked.has(name)}
              aria-posinset={index + 1}
              aria-setsize={matches.length}
              onClick={() => {
                setActive(index);
                toggle(name);
              }}
            >
              <span class="tick">
                <Icon name="check" />
              </span>
              <span class="clipped">{name}</span>
            </div>
          )}
        </VirtualList>
        <footer class="row">
          <span class="muted grow" role="status">
            {value.length
              ? `${formatNumber(value.length)} of ${formatNumber(all.length)} chosen`
              : 'Choose at least one'}
          </span>
          <Button look="quiet" onClick={() => onChange([...new Set([...value, ...matches])])}>
            {needle ? 'Select matches' : 'Select all'}
          </Button>
          <Button look="quiet" onClick={() => onChange([])}>
            Clear
          </Button>
        </footer>
      </div>
    </>
  );
}
