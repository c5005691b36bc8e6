/** The fields that hold one value. */

import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { Plus } from "lucide-preact";
import { Button } from "../../components/button.tsx";
import { parseExactly } from "../../numbers.ts";
import { ProblemList } from "../problems.tsx";
import { isError, type Path } from "../shapes.ts";
import { type FieldProps, Hint, useForm, useProblems } from "./context.tsx";
import { typeOf } from "./schema.ts";

const LONG_TEXT = /prompt|criteria|description/i;
const WIDE_TEXT = /url$|^(spec|command|function)$/i;

/** State about what is being typed. It ends when the draft changes in another way, such as by Undo. */
function useTyping<T>(): [T | undefined, (value?: T) => void] {
  const { draft } = useForm();
  const [state, setState] = useState<{ value?: T; generation: number }>();
  return [
    state?.generation === draft.generation ? state.value : undefined,
    (value) => setState({ value, generation: draft.generation }),
  ];
}

/** Shows what was entered, and not the draft's value, until the server has made the edit and `hold` is over. */
export function useEntered<T>(value: T, hold = false): [T, (entered: T) => void] {
  const { draft } = useForm();
  const [entered, setEntered] = useTyping<{ value: T }>();
  const holding = entered && (hold || draft.waiting.length > 0);
  if (entered && !holding) setEntered(undefined);
  return [holding ? entered.value : value, (value) => setEntered({ value })];
}

function useChange({ path, entry }: FieldProps) {
  const { draft } = useForm();
  return (value: unknown) =>
    draft.edit(
      value === undefined && !entry ? { op: "delete", path } : { op: "set", path, value: value ?? "" },
    );
}

interface Wiring {
  id: string;
  "aria-invalid": boolean;
  "aria-describedby": string;
}

function Labelled(
  { label, schema, path, required, entry, wide, children }: FieldProps & {
    wide?: boolean;
    children: (wiring: Wiring) => ComponentChildren;
  },
) {
  const id = useId(), problems = useProblems(path);
  return (
    <div class={wide ? "field wide" : "field"}>
      <div class={entry ? "visually-hidden" : "field-name"}>
        <label for={id}>{label}</label>
        {required && <span class="hint">required</span>}
      </div>
      {children({
        id,
        "aria-invalid": problems.some(isError),
        "aria-describedby": `${id}-problems ${id}-hint`,
      })}
      <ProblemList inPlace id={`${id}-problems`} problems={problems} />
      {!entry && <Hint id={`${id}-hint`} text={schema.description} />}
    </div>
  );
}

/** Text that is no number goes in as text, for the checker to name. So does `1.000` for a whole number. */
function asNumber(typed: string, whole: boolean): unknown {
  const text = typed.trim().replace(/^(\d+),(\d{1,2})$/, "$1.$2");
  if (/^-?[1-9]\d*$/.test(text)) return parsed(text);
  return Number.isFinite(Number(text)) && !(whole && /\.\d{3}$/.test(text)) ? Number(text) : typed;
}

export function TextField(props: FieldProps & { placeholder?: string }) {
  const { schema, path, value, entry } = props;
  const change = useChange(props), stored = String(value ?? ""), numeric = typeOf(schema) !== "string";
  // While it has the focus: the line end that closes a block of text, which is kept and not shown.
  const [ending, setEnding] = useState<string>();
  const [text, enter] = useEntered(stored.replace(/\n$/, ""), ending !== undefined);
  const long = !numeric && ((!entry && LONG_TEXT.test(String(path.at(-1)))) || stored.includes("\n"));
  const common = {
    value: text,
    placeholder: props.placeholder ?? String(schema.default ?? ""),
    onFocus: () => setEnding(stored.endsWith("\n") ? "\n" : ""),
    onBlur: () => setEnding(undefined),
    onInput: ({ currentTarget: { value } }: { currentTarget: { value: string } }) => {
      change(
        !value.trim()
          ? undefined
          : numeric
          ? asNumber(value, typeOf(schema) === "integer")
          : value + (ending ?? ""),
      );
      enter(value);
    },
  };
  return (
    <Labelled {...props} wide={long || path.length === 1 || WIDE_TEXT.test(String(path.at(-1)))}>
      {(wiring) =>
        long ? <textarea {...wiring} {...common} class={path[0] === "systemPrompt" ? "tall" : ""} /> : (
          <>
            <input
              {...wiring}
              {...common}
              inputmode={numeric ? "decimal" : undefined}
              autocomplete="off"
              spellcheck={false}
              list={schema.examples && `${wiring.id}-examples`}
            />
            {schema.examples && (
              <datalist id={`${wiring.id}-examples`}>
                {schema.examples.map((each) => <option key={each} value={String(each)} />)}
              </datalist>
            )}
          </>
        )}
    </Labelled>
  );
}

function parsed(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** A value of any type on one line: what reads as JSON is that, and all else is text. */
export function ValueField(props: FieldProps) {
  const change = useChange(props), value = props.value ?? "", [focused, setFocused] = useState(false);
  const isText = typeof value === "string" && parsed(value) === value && !value.includes("\n");
  const [text, enter] = useEntered(isText ? value : JSON.stringify(value), focused);
  return (
    <Labelled {...props}>
      {(wiring) => (
        <input
          {...wiring}
          autocomplete="off"
          spellcheck={false}
          placeholder="Text, or a JSON value"
          value={text}
          onFocus={() => setFocused(true)}
          onBlur={() => setFocused(false)}
          onInput={({ currentTarget: { value } }) => (change(parsed(value)), enter(value))}
        />
      )}
    </Labelled>
  );
}

/** The key of a mapping's entry. Enter or leaving the field renames it. */
export function NameField(
  { path, taken, onRenamed }: { path: Path; taken: string[]; onRenamed?: (name: string) => void },
) {
  const { draft } = useForm();
  const stored = String(path.at(-1)),
    [typed, setTyped] = useTyping<string>(),
    [name, enter] = useEntered(stored);
  const wanted = typed?.trim() || name, known = wanted !== name && taken.includes(wanted);
  const rename = () => {
    if (known) return;
    setTyped(undefined);
    if (wanted === name) return;
    draft.edit({ op: "rename", path, value: wanted });
    enter(wanted);
    onRenamed?.(wanted);
  };
  return (
    <div class="entry-name">
      <input
        class="mono"
        aria-label={`Name of ${stored}`}
        aria-invalid={known}
        autocomplete="off"
        spellcheck={false}
        data-unsent={typed === undefined ? undefined : ""}
        value={typed ?? name}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onBlur={rename}
        onKeyDown={({ key }) => key === "Enter" ? rename() : key === "Escape" && setTyped(undefined)}
      />
      {known && <p class="field-error">That name is taken.</p>}
    </div>
  );
}

const nameOf = (choice: unknown) => choice === true ? "Yes" : choice === false ? "No" : String(choice);

export function ChoiceField(props: FieldProps & { choices: unknown[] }) {
  const change = useChange(props), usual = props.schema.default;
  const [value, enter] = useEntered<unknown>(props.value ?? undefined);
  const choices = [...new Set([undefined, ...props.choices, value])];
  const pick = (choice: unknown) => (change(choice), enter(choice));
  return (
    <Labelled {...props}>
      {(wiring) => (
        <select
          {...wiring}
          value={choices.indexOf(value)}
          onChange={(event) => pick(choices[event.currentTarget.selectedIndex])}
        >
          {choices.map((choice, index) => (
            <option key={index} value={index}>
              {index ? nameOf(choice) : usual === undefined ? "Not set" : `Not set (${nameOf(usual)})`}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function Check(
  { label, checked, onChange }: { label: string; checked: boolean; onChange: (checked: boolean) => void },
) {
  const [shown, enter] = useEntered(checked);
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={shown}
        onChange={({ currentTarget: { checked } }) => (onChange(checked), enter(checked))}
      />
      {label}
    </label>
  );
}

/** For a value of any shape. */
export function JsonField(props: FieldProps) {
  const change = useChange({ ...props, entry: false });
  const [focused, setFocused] = useState(false), [fault, setFault] = useTyping<string>();
  const [text, enter] = useEntered(
    props.value == null ? "" : JSON.stringify(props.value, null, 2),
    focused || !!fault,
  );
  const read = (text: string) => {
    enter(text);
    try {
      change(text.trim() ? parseExactly(text) : undefined);
      setFault(undefined);
    } catch (error) {
      setFault(`Not in the draft until it is valid JSON: ${(error as Error).message}`);
    }
  };
  return (
    <Labelled {...props} wide>
      {(wiring) => (
        <>
          <textarea
            {...wiring}
            class="mono"
            spellcheck={false}
            data-unsent={fault}
            placeholder='{"name": "value"}'
            value={text}
            onFocus={() => setFocused(true)}
            onBlur={() => setFocused(false)}
            onInput={(event) => read(event.currentTarget.value)}
          />
          {fault && <p class="field-error">{fault}</p>}
        </>
      )}
    </Labelled>
  );
}

/** A button that turns into a field for the name of a new entry. */
export function AddNamed(
  { noun, taken, onAdd }: { noun: string; taken: string[]; onAdd: (name: string) => void },
) {
  const [text, setText] = useState<string>();
  const name = text?.trim(), known = taken.includes(name!);
  const add = () => name && !known && (onAdd(name), setText(undefined));
  const keys = (event: KeyboardEvent) =>
    event.key === "Enter" ? add() : event.key === "Escape" && setText(undefined);
  // One button in both states, so that it can take the focus back.
  return (
    <div class="row add-named">
      {text !== undefined && (
        <input
          ref={focusOnce}
          data-unsent
          aria-label={`Name of the new ${noun}`}
          placeholder="Name"
          aria-invalid={known}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (!["Enter", "Escape"].includes(event.key) || (known && event.key === "Enter")) return;
            event.preventDefault();
            (event.currentTarget.nextElementSibling as HTMLElement).focus();
            keys(event);
          }}
        />
      )}
      <Button small icon={Plus} onClick={() => name ? add() : setText(text === undefined ? "" : undefined)}>
        Add {noun}
      </Button>
      {known && <span class="field-error">That name is taken.</span>}
    </div>
  );
}

function focusOnce(element: HTMLElement | null) {
  element?.focus();
}
