/** The text that the form and the YAML view share, its history, and its traffic with the server. */

import { useEffect, useMemo, useReducer } from "preact/hooks";
import { api, ApiError, request, signInEvents } from "../api.ts";
import { toast } from "../components/toast.tsx";
import { useSession } from "../session.tsx";
import { isInStorage, isUnsaved, keep, keptText, parseKept, type Step } from "./kept.ts";
import { parseExactly } from "../numbers.ts";
import { type Checked, type Edit, type File, NO_FILE, presetPath, startsWith } from "./shapes.ts";

const TYPING_PAUSE_MS = 200;
const WATCH_MS = 2000;
const UNDO_STEPS = 100;

const shiftsItems = ({ op, path }: Edit) =>
  op === "move" || (op === "delete" && typeof path.at(-1) === "number");
const fieldOf = (edit?: Edit) =>
  edit && ["set", "delete"].includes(edit.op) && !shiftsItems(edit) ? JSON.stringify(edit.path) : undefined;
/** Asking again can't help. */
const isFinal = (error: unknown) => error instanceof ApiError && [400, 403, 413, 422].includes(error.status);
const stepAt = ({ source, base }: File, text = source): Step => ({
  saved: { source, base },
  source: text,
  waiting: [],
});

export class Draft {
  /** The file that the draft started from. */
  saved = NO_FILE;
  source = "";
  waiting: Edit[] = [];
  checked?: Checked;
  checkedSource?: string;
  /** Counts the times that the form's data changed by other means than the form. */
  generation = 0;
  loaded = false;
  saving = false;
  trouble?: unknown;

  /** The file as the server last gave it. */
  #file?: File;
  #fileProblems?: string;
  #aside: string[] = [];
  #past: Step[] = [];
  #future: Step[] = [];
  /** The browser's storage as this tab last saw it. */
  #kept: string | null = null;
  /** What is being typed into. More of the same joins the last step of the history. */
  #lastField?: string;
  #sending?: Edit;
  #working?: Promise<void>;
  /** Counts what makes an answer about the file out of date. */
  #saves = 0;
  #pause?: ReturnType<typeof setTimeout>;

  constructor(readonly owner: string, readonly id: string, private redraw: () => void) {
    this.#adopt();
    this.loaded = this.unsaved;
  }

  get unsaved() {
    return isUnsaved(this);
  }

  /** The file as it is now, if it changed under unsaved work. */
  get theirs(): File | undefined {
    return this.unsaved && this.#file?.base !== this.saved.base ? this.#file : undefined;
  }

  /** There is neither a file nor a draft, and nobody is typing one. */
  get missing() {
    return this.saved.base === null && !this.unsaved && !this.#lastField;
  }

  get aside() {
    return this.#aside.filter((version) => version !== this.#file?.source);
  }

  get keptInBrowser() {
    return isInStorage(this.owner, this.id);
  }

  /** `checked` describes the text as it is now. */
  get settled() {
    return !this.waiting.length && this.checkedSource === this.source;
  }

  get canUndo() {
    return this.waiting.length > 0 || this.#nearest(this.#past) >= 0;
  }

  get canRedo() {
    return this.#nearest(this.#future) >= 0;
  }

  /** Changes of the same `burst` are undone together. */
  type(source: string, burst?: string) {
    this.sync();
    if (!burst || burst !== this.#lastField) this.#remember(this.#step, burst);
    this.source = source;
    this.waiting = [];
    this.#changed(TYPING_PAUSE_MS);
  }

  edit(edit: Edit) {
    // While a list's items shift, the indexes on the screen may name other items.
    if (this.sync() && this.source !== this.checkedSource) return;
    if (this.waiting.some((each) => shiftsItems(each) && startsWith(edit.path, each.path.slice(0, -1)))) {
      return;
    }
    // The screen shows a key's old name until the server has renamed it.
    for (const { op, path, value } of this.waiting) {
      if (op === "rename" && startsWith(edit.path, path)) {
        edit = { ...edit, path: edit.path.with(path.length - 1, value as string) };
      }
    }
    const last = this.waiting.at(-1);
    if (last !== this.#sending && fieldOf(edit) && fieldOf(edit) === fieldOf(last)) this.waiting.pop();
    this.waiting.push(edit);
    this.#future = [];
    this.#changed(edit.op === "set" ? TYPING_PAUSE_MS : 0);
  }

  async undo() {
    this.sync();
    if (this.waiting.length) await this.#work();
    // Edits that couldn't be sent are the last step.
    if (this.waiting.length) this.#past.push({ ...this.#step, waiting: [] });
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.sync();
    this.#travel(this.#future, this.#past);
  }

  discard() {
    this.startFrom(this.#file ?? this.saved);
  }

  /** Goes on from `file`. Undo brings the present text back, with the file that it started from. */
  startFrom(file: File, source = file.source, aside?: string) {
    this.sync();
    if (this.unsaved || source !== file.source) this.#remember(this.#step);
    if (aside && !this.#aside.includes(aside)) this.#aside.push(aside);
    this.#file = file;
    this.#saves++;
    this.#show(stepAt(file, source));
    this.#changed();
  }

  forget(version: string) {
    this.sync();
    this.#aside = this.#aside.filter((each) => each !== version);
    this.#changed();
  }

  /** What is typed while the server works stays, as unsaved work on the new file. */
  async save(message: string) {
    const { source, saved: { base } } = this;
    this.saving = true;
    this.#lastField = undefined;
    this.#saves++;
    try {
      const file = await api.put<File>(presetPath(this.id), { source, base, message });
      this.sync();
      this.#rebase(base, file);
    } catch (error) {
      if (error instanceof ApiError && error.code === "stale_base") {
        const { source, base } = error.body as Partial<File>;
        this.#found({ source: source ?? "", base: base ?? null });
      }
      throw error;
    } finally {
      this.saving = false;
      this.#saves++;
      this.redraw();
    }
  }

  /** Takes up what another tab did to the draft, so that this one never writes over it. */
  sync(): boolean {
    if (!this.#adopt()) return false;
    // That tab sends its own edits, unless it is closed before it can.
    this.#workAfter(this.waiting.length ? WATCH_MS : TYPING_PAUSE_MS);
    return true;
  }

  /** Takes up a change that was made outside, and tries again whatever has failed. */
  async watch() {
    this.sync();
    const saves = this.#saves;
    let doubtful = !!this.checked?.problems.length || !!this.checked?.breaks.length;
    try {
      // A new preset has no file to watch. If its id is taken meanwhile, the save says so.
      if (!this.saving && (this.saved.base !== null || !this.unsaved || this.theirs)) {
        const file = await api.get<File & { problems?: unknown }>(presetPath(this.id)).catch((error) => {
          if (error.status === 404) return { ...NO_FILE, problems: [] };
          throw error;
        });
        this.sync();
        if (saves === this.#saves) this.#found(file);
        const problems = JSON.stringify(file.problems);
        doubtful ||= problems !== (this.#fileProblems ?? problems);
        this.#fileProblems = problems;
      }
      this.loaded = true;
      if (this.settled) {
        // Problems also come and go with other files, such as _models.yaml.
        if (doubtful) await this.#check();
        this.trouble = undefined;
      } else if (!this.checked || this.trouble) await this.#work();
    } catch (error) {
      this.trouble = error;
    }
    this.redraw();
  }

  get #step(): Step {
    return { saved: this.saved, source: this.source, waiting: [...this.waiting] };
  }

  #show({ saved, source, waiting }: Step) {
    if (source !== this.source || this.waiting.length) this.generation++;
    Object.assign(this, { saved, source, waiting: [...waiting] });
    this.#lastField = undefined;
  }

  #found(file: File) {
    this.#file = file;
    if (file.base === this.saved.base) return;
    if (!this.unsaved) {
      if (this.checked && file.base) toast("This file was changed elsewhere. You now see the new version.");
      // Nothing is stored: a tab in which nobody works leaves the draft to the others.
      this.#show(stepAt(file));
      this.#workAfter(0);
    } else if (file.base && file.source === this.source) this.#rebase(this.saved.base, file);
  }

  /** The draft itself became `file`, so no step that started from `old` conflicts with it. */
  #rebase(old: string | null, file: File) {
    for (const step of [this, ...this.#past, ...this.#future]) {
      if (step.saved.base === old && (old || step === this || isUnsaved(step))) {
        step.saved = stepAt(file).saved;
      }
    }
    this.#file = file;
    this.#changed();
  }

  #remember(step: Step, field?: string) {
    this.#past = [...this.#past, step].slice(-UNDO_STEPS);
    this.#future = [];
    this.#lastField = field;
  }

  /** A step without changes stands for the file as it is now, so going there reverts nobody's work. */
  #current(step: Step): Step {
    return isUnsaved(step) ? step : stepAt(this.#file ?? this.saved);
  }

  #nearest(steps: Step[]): number {
    return steps.map((step) => this.#current(step)).findLastIndex(({ saved, source, waiting }) =>
      source !== this.source || saved.base !== this.saved.base || waiting.length !== this.waiting.length
    );
  }

  #travel(from: Step[], to: Step[]) {
    const index = this.#nearest(from);
    if (index < 0) return;
    to.push(this.#step);
    this.#show(this.#current(from.splice(index)[0]));
    this.#changed();
  }

  #adopt(): boolean {
    const text = keptText(this.owner, this.id);
    if (text === null || text === this.#kept) return false;
    const kept = parseKept(this.#kept = text);
    if (kept.saved.base !== this.saved.base) {
      this.#file = undefined;
      this.#saves++;
    }
    this.#show(kept);
    [this.#aside, this.#past, this.#future] = [[...kept.aside], [...kept.past], [...kept.future]];
    return true;
  }

  #store() {
    this.#aside = this.#aside.filter((version) => version !== this.source);
    keep(this.owner, this.id, { ...this.#step, aside: this.#aside, past: this.#past, future: this.#future });
    this.#kept = keptText(this.owner, this.id);
  }

  #changed(pause = 0) {
    this.#store();
    this.#workAfter(pause);
  }

  #workAfter(pause: number) {
    this.redraw();
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => this.#work(), pause);
  }

  #work(): Promise<void> {
    return this.#working ??= this.#settle().finally(() => {
      this.#working = undefined;
      this.redraw();
    });
  }

  async #settle() {
    try {
      while (this.waiting.length) await this.#send(this.waiting[0]);
      if (!this.settled) await this.#check();
      this.trouble = undefined;
      if (!this.settled) this.#workAfter(TYPING_PAUSE_MS);
    } catch (error) {
      this.trouble = error;
    }
  }

  async #ask<T>(what: string, body: unknown): Promise<T> {
    return parseExactly<T>(await (await request("POST", `${presetPath(this.id)}/${what}`, { body })).text());
  }

  async #check() {
    const { source, checked: before } = this;
    const checked = await this.#ask<Checked>("check", { source });
    if (this.checked !== before) return;
    if (source !== this.checkedSource) this.generation++;
    [this.checked, this.checkedSource] = [checked, source];
  }

  async #send(edit: Edit) {
    // All typing in one field is one edit of the text before it. So a field that is emptied and filled
    // again keeps its place, its quotes and its comment.
    const again = fieldOf(edit) !== undefined && fieldOf(edit) === this.#lastField;
    const source = again ? this.#past.at(-1)!.source : this.source;
    this.#sending = edit;
    const edited = await this.#ask<Checked & { source: string }>("edit", { source, edits: [edit] })
      .catch((error) => {
        if (!isFinal(error)) throw error;
        toast(error.message, "danger");
      }).finally(() => this.#sending = undefined);
    this.sync();
    if (this.waiting[0] !== edit) return;
    this.waiting.shift();
    if (edited) {
      if (!again) this.#remember({ ...this.#step, waiting: [] }, fieldOf(edit));
      this.checked = edited;
      this.source = this.checkedSource = edited.source;
    }
    this.#store();
    this.redraw();
  }
}

export function useDraft(id: string): Draft {
  const { name } = useSession();
  const [, redraw] = useReducer<number, void>((times) => times + 1, 0);
  const draft = useMemo(() => new Draft(name, id, redraw), [name, id]);
  useEffect(() => {
    const listening = new AbortController();
    let signedIn = true, timer: ReturnType<typeof setTimeout>;
    const tick = async (wanted: boolean) => {
      if (wanted) await draft.watch();
      if (!listening.signal.aborted) timer = setTimeout(() => tick(signedIn && !document.hidden), WATCH_MS);
    };
    signInEvents.addEventListener("expired", () => signedIn = false, listening);
    signInEvents.addEventListener("renewed", () => (signedIn = true, draft.watch()), listening);
    addEventListener("storage", () => draft.sync(), listening);
    tick(true);
    return () => (listening.abort(), clearTimeout(timer));
  }, [draft]);
  return draft;
}
