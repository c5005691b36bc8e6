/** What every field of the form shares. */

import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import { Prose } from "../../components/prose.tsx";
import type { Draft } from "../drafts/draft.ts";
import { ProblemList } from "../drafts/problems.tsx";
import { type Path, type Problem, startsWith } from "../drafts/types.ts";
import type { FormSchema, Schema } from "./schema.ts";

export interface FieldProps {
  schema: Schema;
  path: Path;
  value: unknown;
  label: string;
  required?: boolean;
  /** An item of a list or an entry of a map: emptying it doesn't remove it. */
  entry?: boolean;
}

export const FormContext = createContext<
  { draft: Draft; root: Schema; formSchema: FormSchema; admin: boolean }
>(null!);

export const useForm = () => useContext(FormContext);

/** The problems at `path` and below it, but for those that one of its `children` shows. */
export function useProblems(path: Path, children: Path = []): Problem[] {
  return useForm().draft.checked!.problems.filter((problem) =>
    problem.path && startsWith(problem.path, path) && !children.includes(problem.path[path.length])
  );
}

export function Problems({ path, but }: { path: Path; but?: Path }) {
  return <ProblemList inPlace problems={useProblems(path, but)} />;
}

export function Hint({ text, id }: { text?: string; id?: string }) {
  return text
    ? (
      <p class="hint" id={id}>
        <Prose text={text} />
      </p>
    )
    : null;
}

/** Several fields under one name: a section at the top of the form, and a small heading below that. */
export function Group({ label, schema, path, children }: FieldProps & { children: ComponentChildren }) {
  return (
    <div role="group" aria-label={label} class={path.length === 1 ? "group section" : "group"}>
      <div>
        {path.length === 1 ? <h2>{label}</h2> : <p class="group-label">{label}</p>}
        <Hint text={schema.description} />
      </div>
      {children}
    </div>
  );
}
