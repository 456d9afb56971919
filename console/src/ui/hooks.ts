import type { RefObject } from 'preact';
import { useCallback, useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { problemOf } from '../api/http';
import type { Problem } from '../api/types';

export interface Loaded<T> {
  /** The latest that arrived, which stays through a reload and through its failure. */
  value?: T;
  problem?: Problem;
  isLoading: boolean;
  reload: () => void;
}

/** Loads again whenever `load` changes, so that must be memoized. */
export function useLoad<T>(load: (signal: AbortSignal) => Promise<T>, delayMs = 0): Loaded<T> {
  const [state, setState] = useState<Omit<Loaded<T>, 'reload'>>({ isLoading: true });
  const [round, setRound] = useState(0);
  useLayoutEffect(() => {
    const controller = new AbortController();
    const settle = (outcome: { value: T } | { problem: Problem }) => {
      if (!controller.signal.aborted) setState(({ value }) => ({ value, ...outcome, isLoading: false }));
    };
    setState((old) => ({ ...old, isLoading: true }));
    const timer = setTimeout(() => {
      load(controller.signal).then(
        (value) => settle({ value }),
        (error: unknown) => settle({ problem: problemOf(error) }),
      );
    }, delayMs);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [load, delayMs, round]);
  return { ...state, reload: useCallback(() => setRound((old) => old + 1), []) };
}

/** Reloads a second after each answer, while `isWanted`. */
export function usePolling({ isLoading, reload }: Loaded<unknown>, isWanted: boolean): void {
  useEffect(() => {
    if (!isWanted || isLoading) return;
    const timer = setTimeout(reload, 1000);
    return () => clearTimeout(timer);
  }, [isWanted, isLoading, reload]);
}

/** Something that the user starts, one at a time. */
export function useAction(act: () => Promise<unknown>) {
  const [state, setState] = useState<{ isBusy: boolean; problem?: Problem }>({ isBusy: false });
  const start = () => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    act().then(
      () => setState({ isBusy: false }),
      (error: unknown) => setState({ isBusy: false, problem: problemOf(error) }),
    );
  };
  return { ...state, start };
}

/** The present, with a new render at each interval. */
export function useNow(intervalMs: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}

export function useTitle(title: string | undefined): void {
  useEffect(() => {
    if (title) document.title = `${title} · Lakemoor`;
  }, [title]);
}

/** The part of a scrolling element's contents that is in view. */
export function useViewport(scroller: RefObject<HTMLElement | null>) {
  const [viewport, setViewport] = useState({ top: 0, left: 0, width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const measure = () =>
      setViewport({
        top: element.scrollTop,
        left: element.scrollLeft,
        width: element.clientWidth,
        height: element.clientHeight,
      });
    // A render from within the observer can add a scroll bar, which browsers report as an error.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    element.addEventListener('scroll', measure, { passive: true });
    measure();
    return () => {
      observer.disconnect();
      element.removeEventListener('scroll', measure);
    };
  }, [scroller]);
  return viewport;
}
