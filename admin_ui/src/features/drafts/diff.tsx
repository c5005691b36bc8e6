import { Pending } from "../../components/states.tsx";
import { api } from "../../lib/api.ts";
import { useLoad } from "../../lib/hooks.ts";
import type { Hunk } from "./types.ts";
import "./diff.css";

const SIGNS = { same: " ", added: "+", removed: "−" };

export function Hunks({ hunks }: { hunks: Hunk[] }) {
  if (!hunks.length) return <p class="muted">No line differs.</p>;
  return (
    <div class="diff" role="group" aria-label="Changes" tabindex={0}>
      {hunks.map((hunk, index) => (
        <div key={index} class="hunk">
          {hunk.lines.map((line, index) => (
            <div key={index} class={line.kind}>
              <span class="number" aria-hidden="true">{line.new ?? line.old}</span>
              <span class="sign">{SIGNS[line.kind]}</span>
              <span>{line.text}</span>
            </div>
          ))}
        </div>
      ))}
    </div>
  );
}

export function Diff({ from, to }: { from: string; to: string }) {
  const { data, error, reload } = useLoad(
    () => api.post<{ hunks: Hunk[] }>("admin/api/diff", { old: from, new: to }),
    [from, to],
  );
  return data ? <Hunks hunks={data.hunks} /> : <Pending error={error} reload={reload} />;
}
