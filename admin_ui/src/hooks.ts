import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { signInEvents } from "./api.ts";

export interface Loaded<T> {
  data?: T;
  error?: unknown;
  /** Loads again, and keeps showing the old data meanwhile. */
  reload: () => Promise<void>;
}

/** Loads when `inputs` change, after a new sign-in, and every `everyMs` while the tab is visible. */
export function useLoad<T>(load: () => Promise<T>, inputs: unknown[], everyMs?: number): Loaded<T> {
  const [state, setState] = useState<{ data?: T; error?: unknown; from?: unknown }>({});
  const latest = useRef(0);
  const reload: () => Promise<void> = useCallback(async () => {
    const mine = ++latest.current;
    const result = await load().then((data) => ({ data, error: undefined }), (error) => ({ error }));
    if (mine !== latest.current) return;
    setState((old) => ({ ...(old.from === reload ? old : {}), ...result, from: reload }));
  }, inputs);

  useEffect(() => {
    let timer: ReturnType<typeof setTimeout>, ended = false, signedIn = true;
    const tick = async (wanted: boolean) => {
      if (wanted) await reload();
      if (everyMs && !ended) timer = setTimeout(() => tick(signedIn && !document.hidden), everyMs);
    };
    const listening = new AbortController();
    signInEvents.addEventListener("expired", () => signedIn = false, listening);
    signInEvents.addEventListener("renewed", () => (signedIn = true, reload()), listening);
    tick(true);
    return () => {
      ended = true;
      clearTimeout(timer);
      listening.abort();
    };
  }, [reload, everyMs]);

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
export function useSettled<T>(value: T): T {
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
