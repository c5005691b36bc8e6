import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { signInEvents } from "./api.ts";

export interface Loaded<T> {
  data?: T;
  error?: unknown;
  /** Loads again, and keeps showing the old data meanwhile. */
  reload: () => Promise<void>;
}

/** Calls `refresh` at once, after a new sign-in, and every `everyMs` while the tab is visible and signed in. */
export function usePolling(refresh: () => Promise<void>, everyMs?: number): void {
  useEffect(() => {
    const listening = new AbortController();
    let timer: ReturnType<typeof setTimeout>, signedIn = true;
    const tick = async (wanted: boolean) => {
      if (wanted) await refresh();
      if (everyMs && !listening.signal.aborted) {
        timer = setTimeout(() => tick(signedIn && !document.hidden), everyMs);
      }
    };
    signInEvents.addEventListener("expired", () => signedIn = false, listening);
    signInEvents.addEventListener("renewed", () => (signedIn = true, refresh()), listening);
    tick(true);
    return () => (listening.abort(), clearTimeout(timer));
  }, [refresh, everyMs]);
}

/** Loads when `inputs` change, and again whenever `usePolling` says so. */
export function useLoad<T>(load: () => Promise<T>, inputs: unknown[], everyMs?: number): Loaded<T> {
  const [state, setState] = useState<{ data?: T; error?: unknown; from?: unknown }>({});
  const latest = useRef(0);
  const reload: () => Promise<void> = useCallback(async () => {
    const mine = ++latest.current;
    const result = await load().then((data) => ({ data, error: undefined }), (error) => ({ error }));
    if (mine !== latest.current) return;
    setState((old) => ({ ...(old.from === reload ? old : {}), ...result, from: reload }));
  }, inputs);

  usePolling(reload, everyMs);

  return state.from === reload ? { data: state.data, error: state.error, reload } : { reload };
}

/** Something that a button starts: `busy` while it runs, `error` if it threw. */
export function useAction<A extends unknown[]>(action: (...args: A) => Promise<unknown>) {
  const [state, setState] = useState<{ busy: boolean; error?: unknown }>({ busy: false });
  const run = async (...args: A) => {
    if (state.busy) return;
    setState({ busy: true });
    setState(await action(...args).then(() => ({ busy: false }), (error) => ({ busy: false, error })));
  };
  const clearError = () => setState((old) => old.error ? { busy: false } : old);
  return { ...state, run, clearError };
}

const TYPING_MS = 300;

/** The value as it was when it last stood still for a moment. */
export function useDebounced<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), TYPING_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · presetd`;
  }, [title]);
}
