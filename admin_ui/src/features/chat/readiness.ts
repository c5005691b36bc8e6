import { useRef } from "preact/hooks";
import { api, url } from "../../lib/api.ts";
import { useDebounced, useLoad } from "../../lib/hooks.ts";
import type { Preset } from "./settings.tsx";

const RECHECK_MS = 5000;

export interface Readiness {
  preset: Preset | null;
  refusal: string | null;
}

/** What the preset offers. While a draft is broken, that is what its last good version offered. */
export function useReadiness(presetId: string, draft?: string) {
  const typed = useDebounced(draft), last = useRef<Readiness>({ preset: null, refusal: null });
  const path = url`admin/api/playground/${presetId}/readiness`;
  const { data } = useLoad(() => api.post<Readiness>(path, { draft: typed }), [path, typed], RECHECK_MS);
  if (data) last.current = data.preset ? data : { ...last.current, refusal: data.refusal };
  return last.current;
}
