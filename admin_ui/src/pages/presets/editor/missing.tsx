/** The page of a preset that has neither a file nor a draft. */

import { FileX } from "lucide-preact";
import { Empty, Notice } from "../../../components/states.tsx";
import { OrphanCases } from "../../../features/cases/orphan.tsx";
import type { Draft } from "../../../features/drafts/draft.ts";
import { href } from "../../../lib/router.ts";
import { History } from "./history.tsx";
import { UndoButtons } from "./undo.tsx";

export function Missing({ draft, versioned }: { draft: Draft; versioned: boolean }) {
  return (
    <div class="page missing">
      <Empty
        icon={FileX}
        title={`There is no preset “${draft.id}”`}
        action={<a class="button" href={href(["presets"])}>All presets</a>}
      >
        If it was deleted, its history is below, and you can restore it from there.
      </Empty>
      {(draft.canUndo || draft.canRedo) && (
        <Notice action={<UndoButtons draft={draft} />}>This browser still has an earlier draft of it.</Notice>
      )}
      <OrphanCases id={draft.id} />
      {versioned && <History draft={draft} versioned />}
    </div>
  );
}
