/** Keeps what is typed on the screen while the server makes the edit. */

import { useState } from "preact/hooks";
import { type FieldProps, useForm } from "./context.tsx";

/** State about what is being typed. It ends when the draft changes in another way, such as by Undo. */
export function useTyping<T>(): [T | undefined, (value?: T) => void] {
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

export function useChange({ path, entry }: FieldProps) {
  const { draft } = useForm();
  return (value: unknown) =>
    draft.edit(
      value === undefined && !entry ? { op: "delete", path } : { op: "set", path, value: value ?? "" },
    );
}
