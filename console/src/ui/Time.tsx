import { formatRelative, formatTime } from '../format';
import { useNow } from './hooks';

export function Time({ value }: { value: string }) {
  return (
    <time dateTime={value} title={formatTime(value)}>
      {formatRelative(value, useNow(15_000))}
    </time>
  );
}
