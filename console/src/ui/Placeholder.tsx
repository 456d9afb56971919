import type { ComponentChildren } from 'preact';
import { Button } from './Button';
import { ProblemCallout } from './Callout';
import type { Loaded } from './hooks';
import { Icon, type IconName } from './Icon';

export function Empty({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="placeholder">
      <span class="emblem">
        <Icon name={icon} />
      </span>
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Loading({ label }: { label: string }) {
  return (
    <div class="placeholder" role="status">
      <Icon name="spinner" />
      {label}…
    </div>
  );
}

/** Shows that there is no value yet, or why the last attempt to load one failed. */
export function LoadState({ of: loaded, label }: { of: Loaded<unknown>; label: string }) {
  if (!loaded.problem) return loaded.value === undefined ? <Loading label={label} /> : null;
  const again = (
    <Button isBusy={loaded.isLoading} onClick={loaded.reload}>
      Try again
    </Button>
  );
  return <ProblemCallout problem={loaded.problem} actions={again} />;
}
