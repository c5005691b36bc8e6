/** Unsaved work and its history, kept in this browser for each server, key name and file. All tabs share it. */

import { ROOT } from "../api.ts";
import { parseExactly } from "./numbers.ts";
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

/** What the browser's storage refused. It lasts as long as the page. */
const refused = new Map<string, string>();

const prefix = (owner: string) => `presetd draft ${ROOT} ${encodeURIComponent(owner)} `;

export const isUnsaved = ({ saved, source, waiting }: Step) => source !== saved.source || waiting.length > 0;

function storedKeys(): string[] {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

function textAt(key: string): string | null {
  return refused.get(key) ?? (storedKeys().includes(key) ? localStorage.getItem(key) : null);
}

export const keptText = (owner: string, id: string) => textAt(prefix(owner) + id);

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

function stored(key: string, text: string): boolean {
  try {
    localStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

/** Histories give way to unsaved work. */
function dropHistories(start: string) {
  for (const key of storedKeys().filter((key) => key.startsWith(start))) {
    const kept = parseKept(localStorage.getItem(key));
    if (isUnsaved(kept) || kept.aside.length) stored(key, JSON.stringify({ ...kept, past: [], future: [] }));
    else localStorage.removeItem(key);
  }
}

/** False if the browser's storage is full or switched off. */
export function keep(owner: string, id: string, kept: Kept): boolean {
  const key = prefix(owner) + id;
  const text = JSON.stringify({ ...kept, past: shortened(kept.past), future: shortened(kept.future) });
  refused.delete(key);
  if (stored(key, text)) return true;
  dropHistories(prefix(owner));
  if (stored(key, text) || stored(key, JSON.stringify({ ...kept, past: [], future: [] }))) return true;
  refused.set(key, text);
  return false;
}

export const isInStorage = (owner: string, id: string) => !refused.has(prefix(owner) + id);

export function unsavedIds(owner: string): string[] {
  return [...new Set([...storedKeys(), ...refused.keys()])]
    .filter((key) => key.startsWith(prefix(owner)) && isUnsaved(parseKept(textAt(key))))
    .map((key) => key.slice(prefix(owner).length));
}

addEventListener("beforeunload", (event) => {
  if ([...refused.values()].some((text) => isUnsaved(parseKept(text)))) event.preventDefault();
});
