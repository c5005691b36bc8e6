/** Unsaved work and its history, kept in this browser for each server, key name and file. All tabs share it. */

import { ROOT } from "../api.ts";
import { parseExactly } from "../numbers.ts";
import { browserStore, warnBeforeLosing } from "../storage.ts";
import { type Edit, type File, NO_FILE } from "./shapes.ts";

/** A draft at one moment. */
export interface Step {
  /** The file that it started from. */
  saved: File;
  source: string;
  /** Form edits that the server has yet to make. */
  waiting: Edit[];
}

export interface Kept extends Step {
  /** Versions that gave way to another, until the user lets them go. */
  aside: string[];
  /** Where Undo and Redo lead, the nearest last. */
  past: Step[];
  future: Step[];
}

const NOTHING_KEPT: Kept = { saved: NO_FILE, source: "", waiting: [], aside: [], past: [], future: [] };

/** For each direction of a history. A browser has room for about five million in all. */
const HISTORY_CHARACTERS = 400_000;

const PREFIX = `presetd draft ${ROOT} `;
const prefix = (owner: string) => `${PREFIX}${encodeURIComponent(owner)} `;

export const isUnsaved = ({ saved, source, waiting }: Step) => source !== saved.source || waiting.length > 0;

export const keptText = (owner: string, id: string) => browserStore.get(prefix(owner) + id);

export function parseKept(text: string | null): Kept {
  try {
    return { ...NOTHING_KEPT, ...parseExactly<Kept>(text ?? "{}") };
  } catch {
    return NOTHING_KEPT;
  }
}

/** The nearest step always stays. */
function shortened(steps: Step[]): Step[] {
  let size = 0;
  const tooFar = steps.findLastIndex(({ saved, source }) =>
    (size += saved.source.length + source.length) > HISTORY_CHARACTERS
  );
  return steps.slice(Math.min(tooFar + 1, steps.length - 1));
}

const withoutHistory = (kept: Kept) => JSON.stringify({ ...kept, past: [], future: [] });

/** Makes room for unsaved work. */
function dropHistories(owner: string) {
  for (const key of browserStore.keys(prefix(owner))) {
    const kept = parseKept(browserStore.get(key));
    if (isUnsaved(kept) || kept.aside.length) browserStore.set(key, withoutHistory(kept));
    else browserStore.remove(key);
  }
}

export function keep(owner: string, id: string, kept: Kept): void {
  const key = prefix(owner) + id;
  const text = JSON.stringify({ ...kept, past: shortened(kept.past), future: shortened(kept.future) });
  if (browserStore.set(key, text)) return;
  dropHistories(owner);
  // If not even the short form fits, memory may as well hold the whole.
  [text, withoutHistory(kept), text].some((attempt) => browserStore.set(key, attempt));
}

export const isInStorage = (owner: string, id: string) => !browserStore.isOnlyInMemory(prefix(owner) + id);

export function unsavedIds(owner: string): string[] {
  return browserStore.keys(prefix(owner))
    .filter((key) => isUnsaved(parseKept(browserStore.get(key))))
    .map((key) => key.slice(prefix(owner).length));
}

warnBeforeLosing(PREFIX, (text) => isUnsaved(parseKept(text)));
