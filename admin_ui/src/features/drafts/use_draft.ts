import { useCallback, useEffect, useMemo, useReducer } from "preact/hooks";
import { usePolling } from "../../lib/hooks.ts";
import { useSession } from "../../lib/session.ts";
import { Draft, WATCH_MS } from "./draft.ts";

/** The open file's draft, kept up to date with the server and with other tabs. */
export function useDraft(id: string): Draft {
  const { name } = useSession();
  const [, redraw] = useReducer<number, void>((times) => times + 1, 0);
  const draft = useMemo(() => new Draft(name, id, redraw), [name, id]);
  usePolling(useCallback(() => draft.watch(), [draft]), WATCH_MS);
  useEffect(() => {
    const sync = () => draft.sync();
    addEventListener("storage", sync);
    return () => removeEventListener("storage", sync);
  }, [draft]);
  return draft;
}
