import type { ComponentChildren } from 'preact';
import { Icon, type IconName } from './Icon';

interface Props {
  look?: 'primary' | 'danger' | 'quiet';
  type?: 'submit';
  icon?: IconName;
  /** Where the text alone does not say what it acts on, or there is none. */
  label?: string;
  title?: string;
  isBusy?: boolean;
  isDisabled?: boolean;
  isExpanded?: boolean;
  onClick?: () => void;
  children?: ComponentChildren;
}

export function Button({ look, type, icon, label, title, isBusy, isDisabled, isExpanded, onClick, children }: Props) {
  const isInert = isBusy || isDisabled;
  return (
    <button
      type={type ?? 'button'}
      class={`button ${look ?? ''}`}
      aria-label={label}
      aria-expanded={isExpanded}
      title={title ?? label}
      // The attribute `disabled` would take the focus away from whoever has just pressed it.
      aria-disabled={isInert}
      onClick={(event) => (isInert ? event.preventDefault() : onClick?.())}
    >
      {isBusy ? <Icon name="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}
