import type { Commit } from "../../features/drafts/types.ts";
import { ago } from "../../lib/format.ts";

export function Byline({ commit }: { commit: Commit }) {
  const date = new Date(commit.date);
  return (
    <span class="hint">
      {commit.author} · <time datetime={commit.date} title={date.toLocaleString()}>{ago(date)}</time> ·{" "}
      <code>{commit.commit.slice(0, 7)}</code>
    </span>
  );
}
