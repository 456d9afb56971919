import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { Button } from './Button';

interface Props {
  title: string;
  onClose: () => void;
  /** Without one, the dialog only informs. */
  action?: ComponentChildren;
  children: ComponentChildren;
}

/** Modal while it is mounted. The browser keeps the focus within it, and gives it back on closing. */
export function Dialog({ title, onClose, action, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      <div class="stack">{children}</div>
      <footer class="row">
        <Button onClick={onClose}>{action ? 'Cancel' : 'Close'}</Button>
        {action}
      </footer>
    </dialog>
  );
}
