import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';

interface Labels {
  label: string;
  help?: ComponentChildren;
  required?: boolean;
  /** Takes a whole row of a form's grid. */
  isWide?: boolean;
}

interface FieldProps extends Labels {
  children: (control: { id: string; 'aria-describedby'?: string; required?: boolean }) => ComponentChildren;
}

export function Field({ label, help, required, isWide, children }: FieldProps) {
  const id = useId();
  const helpId = help ? `${id}-help` : undefined;
  return (
    <div class={isWide ? 'field wide' : 'field'}>
      <div class="field-label">
        <label for={id}>{label}</label>
        {required && <span aria-hidden="true">required</span>}
      </div>
      {children({ id, 'aria-describedby': helpId, required })}
      {help && (
        <p id={helpId} class="help">
          {help}
        </p>
      )}
    </div>
  );
}

interface TextProps extends Labels {
  value: string;
  onChange: (value: string) => void;
  isSecret?: boolean;
  placeholder?: string;
  autocomplete?: string;
  /** Stands after the input. */
  children?: ComponentChildren;
}

export function TextField({ value, onChange, isSecret, placeholder, autocomplete, children, ...labels }: TextProps) {
  return (
    <Field {...labels}>
      {(control) => (
        <div class="row">
          <input
            {...control}
            {...(isSecret ? { type: 'password' } : { type: 'text' })}
            // Browsers ignore "off" on a password, and would fill in the console's own.
            autocomplete={autocomplete ?? (isSecret ? 'new-password' : 'off')}
            autocapitalize="off"
            spellcheck={false}
            placeholder={placeholder}
            value={value}
            onInput={(event) => onChange(event.currentTarget.value)}
          />
          {children}
        </div>
      )}
    </Field>
  );
}

interface SelectProps<T> extends Labels {
  value: T;
  onChange: (value: T) => void;
  options: readonly (readonly [value: T, title: string])[];
}

export function SelectField<T extends string>({ value, onChange, options, ...labels }: SelectProps<T>) {
  return (
    <Field {...labels}>
      {(control) => (
        <select {...control} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
          {options.map(([option, title]) => (
            <option key={option} value={option}>
              {title}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}
