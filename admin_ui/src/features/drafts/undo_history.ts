/** The states that Undo and Redo lead to. */

import type { Edit, FileVersion } from "./types.ts";

/** A draft at one moment. */
export interface DraftState {
  /** The file that it started from. */
  saved: FileVersion;
  source: string;
  /** Form edits that the server has yet to make. */
  waiting: Edit[];
}

export const isUnsaved = ({ saved, source, waiting }: DraftState) =>
  source !== saved.source || waiting.length > 0;

/** A draft that starts from this file. */
export const stateAt = ({ source, base }: FileVersion, text = source): DraftState => ({
  saved: { source, base },
  source: text,
  waiting: [],
});

const MAX_STEPS = 100;

type Direction = "past" | "future";

const differs = (a: DraftState, b: DraftState) =>
  a.source !== b.source || a.saved.base !== b.saved.base || a.waiting.length !== b.waiting.length;

/** A state without changes stands for the file as it is now, so going there reverts nobody's save. */
const upToDate = (state: DraftState, file: FileVersion) => isUnsaved(state) ? state : stateAt(file);

export class UndoHistory {
  /** In both lists, the nearest state is the last. */
  constructor(public past: DraftState[] = [], public future: DraftState[] = []) {}

  add(state: DraftState) {
    this.past = [...this.past, state].slice(-MAX_STEPS);
    this.future = [];
  }

  canGo(direction: Direction, present: DraftState, file: FileVersion): boolean {
    return this.#nearest(direction, present, file) >= 0;
  }

  /** Gives the nearest state that differs from `present`, which becomes a step in the other direction. */
  go(direction: Direction, present: DraftState, file: FileVersion): DraftState | undefined {
    const index = this.#nearest(direction, present, file);
    if (index < 0) return;
    this[direction === "past" ? "future" : "past"].push(present);
    return upToDate(this[direction].splice(index)[0], file);
  }

  #nearest(direction: Direction, present: DraftState, file: FileVersion): number {
    return this[direction].findLastIndex((state) => differs(upToDate(state, file), present));
  }
}
