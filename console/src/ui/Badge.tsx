import { capitalized } from '../format';
import { Icon, type IconName } from './Icon';

const LOOKS: Record<string, [tone: string, icon: IconName]> = {
  ready: ['good', 'passed'],
  succeeded: ['good', 'passed'],
  finished: ['good', 'passed'],
  refreshing: ['info', 'spinner'],
  running: ['info', 'spinner'],
  error: ['error', 'error'],
  failed: ['error', 'error'],
};

/** The status of a catalog, a refresh or a statement. */
export function Badge({ status }: { status: string }) {
  const [tone, icon] = LOOKS[status] ?? ['', 'stop'];
  return (
    <span class={`badge ${tone}`}>
      <Icon name={icon} />
      {capitalized(status)}
    </span>
  );
}
