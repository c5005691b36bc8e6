import type { ComponentChildren } from "preact";
import { Prose } from "./prose.tsx";

interface Props {
  label: string;
  hint?: ComponentChildren;
  error?: string;
  /** One input, select or textarea. */
  children: ComponentChildren;
}

export function Field({ label, hint, error, children }: Props) {
  return (
    <div class="field">
      <label>
        <span class="field-label">{label}</span>
        {children}
      </label>
      {error && (
        <p class="field-error" role="alert">
          <Prose text={error} />
        </p>
      )}
      {hint && <p class="hint">{hint}</p>}
    </div>
  );
}
