import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { OptionField } from '../../api/types';
import { Callout } from '../../ui/Callout';
import { SelectField, TextField } from '../../ui/Field';
import { Icon } from '../../ui/Icon';
import { fateOf, fieldsOf, hasMoved, loginsOf, SHARED_SECRET, type Connection } from './connection';
import { OptionInput } from './OptionInput';

const FOLDS: Record<string, string> = {
  cross_account: 'Cross-account access',
  s3: 'S3 storage',
  oss: 'OSS storage',
  azure: 'Azure storage',
  gcs: 'Google Cloud storage',
  tls: 'TLS',
  advanced: 'Advanced',
  other: 'Other stored options',
};

interface Props {
  connection: Connection;
  onChange: (connection: Connection) => void;
}

export function ConnectionFields({ connection, onChange }: Props) {
  const { type, saved } = connection;
  const [fields, logins] = [fieldsOf(connection), loginsOf(type)];
  const isOfLogin = (field: OptionField) => field.group === SHARED_SECRET || !type.fields.includes(field);
  const loginFirst = fields.toSorted((a, b) => Number(isOfLogin(b)) - Number(isOfLogin(a)));
  const open = fields.filter(({ group }) => !(group in FOLDS));
  const inputs = (some: OptionField[]) =>
    some.map((field) => <OptionInput key={field.key} field={field} connection={connection} onChange={onChange} />);
  const location = type.location ?? (saved?.location ? { label: 'Location', example: '', required: false } : null);

  return (
    <>
      <div class="fields">
        {location && (
          <TextField
            isWide
            label={location.label}
            placeholder={location.example}
            required={location.required}
            help={
              saved?.credentials.includes('location') &&
              'It has a stored password. To change any address, enter it again with the password.'
            }
            value={connection.location}
            onChange={(text) => onChange({ ...connection, location: text })}
          />
        )}
        {inputs(open.filter((field) => !isOfLogin(field)))}
      </div>
      {logins.length > 0 && (
        <div class="fields credentials">
          <SelectField
            label="Credentials"
            options={[['', 'None, or the server’s own'], ...logins.map((login) => [login.type, login.title] as const)]}
            value={connection.login}
            onChange={(login) => onChange({ ...connection, login })}
          />
          {inputs(open.filter(isOfLogin))}
        </div>
      )}
      {hasMoved(connection) && !!saved?.credentials.length && (
        <Callout tone="warning">An address has changed. Enter each stored credential again, or remove it.</Callout>
      )}
      <div class="folds">
        {Object.entries(FOLDS).map(([group, title]) => {
          const members = loginFirst.filter((field) => field.group === group);
          const isNeeded = members.some(
            ({ key, required }) => required || connection.values[key] || fateOf(connection, key),
          );
          return (
            members.length > 0 && (
              <Fold key={`${type.type} ${group}`} title={title} isNeeded={isNeeded}>
                {inputs(members)}
              </Fold>
            )
          );
        })}
      </div>
    </>
  );
}

/** Opens by itself when it is needed, but only the user closes it. */
function Fold({ title, isNeeded, children }: { title: string; isNeeded: boolean; children: ComponentChildren }) {
  const details = useRef<HTMLDetailsElement>(null);
  const unfold = () => details.current?.setAttribute('open', '');
  useLayoutEffect(() => {
    if (isNeeded) unfold();
  }, [isNeeded]);
  return (
    <details ref={details} onInvalidCapture={unfold}>
      <summary>
        <Icon name="chevron" />
        {title}
      </summary>
      <div class="fields">{children}</div>
    </details>
  );
}
