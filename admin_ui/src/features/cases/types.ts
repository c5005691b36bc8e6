/** The source is web/admin/cases.py. */

import { type FileVersion, presetPath, type Problem } from "../drafts/types.ts";

export interface CaseFile extends FileVersion {
  file: string;
}
export interface Recorded extends CaseFile {
  addition: string;
  unsaved_addition: string | null;
}
export interface CheckedCases {
  cases: { name: string; scripted: boolean }[];
  problems: Problem[];
}
export interface Outcome {
  failures: { what: string; expected: string; actual: string }[];
  transcript: { role: string; text: string }[];
  warnings: string[];
}

export const casesPath = (id: string) => `${presetPath(id)}/cases`;

/** Fires "saved" when this page has added a case to a file. */
export const caseEvents = new EventTarget();
