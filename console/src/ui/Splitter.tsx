import { useRef } from 'preact/hooks';
import { clamp } from './geometry';

const STEP = 24;

interface Props {
  label: string;
  orientation: 'vertical' | 'horizontal';
  /** Of the pane before it, in pixels. */
  size: number;
  min: number;
  max: number;
  onResize: (size: number) => void;
}

export function Splitter({ label, orientation, size, min, max, onResize }: Props) {
  const origin = useRef(0);
  const along = (event: PointerEvent) => (orientation === 'vertical' ? event.clientX : event.clientY);
  const resize = (wanted: number) => onResize(clamp(wanted, min, max));
  return (
    <div
      class="splitter"
      role="separator"
      tabIndex={0}
      aria-label={label}
      aria-orientation={orientation}
      aria-valuenow={size}
      aria-valuemin={min}
      aria-valuemax={max}
      onPointerDown={(event) => {
        event.preventDefault();
        origin.current = along(event) - size;
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={(event) => {
        if (event.currentTarget.hasPointerCapture(event.pointerId)) resize(along(event) - origin.current);
      }}
      onKeyDown={({ key }) => {
        if (key === 'ArrowLeft' || key === 'ArrowUp') resize(size - STEP);
        if (key === 'ArrowRight' || key === 'ArrowDown') resize(size + STEP);
      }}
    />
  );
}
