import { useLayoutEffect, useRef } from 'preact/hooks';
import type { OptionField } from '../../api/types';
import { Button } from '../../ui/Button';
import { Field, SelectField, TextField } from '../../ui/Field';
import { Stored } from '../Facts';
import { fateOf, hasMoved, type Connection, type Fate } from './connection';

const FLAG_OPTIONS = [
  ['', 'Default'],
  ['true', 'Yes'],
  ['false', 'No'],
] as const;

interface Props {
  field: OptionField;
  connection: Connection;
  onChange: (connection: Connection) => void;
}

function controlOf({ field: { key, label, help, required }, connection, onChange }: Props) {
  const onValue = (value: string) => onChange({ ...connection, values: { ...connection.values, [key]: value } });
  return { label, help, required, value: connection.values[key] ?? '', onChange: onValue };
}

export function OptionInput(props: Props) {
  const { key, kind, choices } = props.field;
  const [control, fate] = [controlOf(props), fateOf(props.connection, key)];
  if (fate) return <StoredCredential {...props} fate={fate} />;
  if (kind === 'flag') return <SelectField {...control} options={FLAG_OPTIONS} />;
  if (choices.length === 0) return <TextField {...control} isSecret={kind === 'credential'} />;
  const values = [...new Set(['', ...choices, control.value])];
  return <SelectField {...control} options={values.map((value) => [value, value || 'Default'])} />;
}

function StoredCredential({ fate, ...props }: Props & { fate: Fate }) {
  const { field, connection, onChange } = props;
  const { key, label, help } = field;
  const holder = useRef<HTMLDivElement>(null);
  const wasPressed = useRef(false);
  // The button that was pressed is gone, so the focus passes to what took its place.
  useLayoutEffect(() => {
    if (wasPressed.current) holder.current?.querySelector<HTMLElement>('input, button')?.focus();
    wasPressed.current = false;
  }, [fate]);

  const button = (text: string, next: Fate) => (
    <Button
      look="quiet"
      label={`${text} ${label}`}
      onClick={() => {
        wasPressed.current = true;
        onChange({ ...connection, fates: { ...connection.fates, [key]: next } });
      }}
    >
      {text}
    </Button>
  );
  return (
    <div ref={holder}>
      {fate === 'replace' ? (
        <TextField
          {...controlOf(props)}
          isSecret
          required
          placeholder={hasMoved(connection) ? 'Enter it again' : 'New value'}
        >
          {hasMoved(connection) ? button('Remove', 'remove') : button('Keep', 'keep')}
        </TextField>
      ) : (
        <Field label={label} help={help}>
          {({ id }) => (
            <div class="row stored-credential">
              <output id={id} class="grow muted">
                {fate === 'keep' ? <Stored /> : 'Will be removed'}
              </output>
              {fate === 'keep' && button('Replace', 'replace')}
              {fate === 'keep' ? button('Remove', 'remove') : button('Keep', 'keep')}
            </div>
          )}
        </Field>
      )}
    </div>
  );
}
