import { Button } from "../../components/button.tsx";
import { ErrorNotice, Notice } from "../../components/states.tsx";
import { toast } from "../../components/toast.tsx";
import { api } from "../../lib/api.ts";
import { download } from "../../lib/download.ts";
import { useAction } from "../../lib/hooks.ts";
import { useSession } from "../../lib/session.ts";
import { Diff } from "../drafts/diff.tsx";
import type { FileVersion } from "../drafts/types.ts";
import { type CaseFile, casesPath } from "./types.ts";
import { useUnsavedCases } from "./unsaved.ts";

/** `save` gives the file as it was saved. A read-only server offers a download instead. */
export function useSaving(id: string) {
  const { read_only } = useSession();
  const save = async ({ file, source, base }: CaseFile) => {
    if (read_only) return void download(file, source);
    const saved = await api.put<CaseFile>(casesPath(id), { source, base });
    toast(`Saved ${file}.`);
    return saved;
  };
  return { read_only, save };
}

interface Props {
  id: string;
  saved: CaseFile;
  broken: boolean;
  reload: () => Promise<void>;
}

export function FileEditor({ id, saved, broken, reload }: Props) {
  const unsaved = useUnsavedCases(id), edit = unsaved.read();
  const { read_only, save } = useSaving(id), { source, base } = edit ?? saved;
  const saving = useAction(async (over: FileVersion["base"]) => {
    const written = await save({ ...saved, source, base: over }).finally(reload), now = unsaved.read();
    // What was typed during the save stays unsaved.
    if (written && now) {
      unsaved.write(now.source === source ? null : { source: now.source, base: written.base });
    }
  });
  const stale = base !== saved.base && !saving.busy;
  // A textarea knows one kind of line end.
  const type = (text: string) =>
    unsaved.write({ source: source.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text, base });
  return (
    <details
      class="case-file"
      ref={(details) => void (details && (broken || edit) && (details.open = true))}
    >
      <summary>Edit {saved.file}</summary>
      <div class="stack">
        <textarea
          class="mono"
          aria-label={saved.file}
          rows={18}
          spellcheck={false}
          value={source.replaceAll("\r\n", "\n")}
          onInput={(event) => type(event.currentTarget.value)}
        />
        {stale && (
          <>
            <Notice tone="warning">
              The file has changed since you began to edit it. Saving your text would make the changes below,
              so first copy into it what should stay.
            </Notice>
            <Diff from={saved.source} to={source} />
          </>
        )}
        {unsaved.onlyInMemory && (
          <Notice tone="warning">
            This browser has no room to keep your text. Save it before you leave.
          </Notice>
        )}
        <ErrorNotice error={edit && !stale && saving.error} />
        <div class="row">
          <Button
            key={stale}
            data-guarded
            busy={saving.busy}
            disabled={!edit || broken}
            onClick={() => saving.run(saved.base)}
          >
            {read_only ? "Download the cases" : stale ? "Replace the file with my text" : "Save the cases"}
          </Button>
          {edit && <Button kind="quiet" onClick={unsaved.discard}>Discard the changes</Button>}
          {unsaved.undoDiscard && (
            <Button kind="quiet" onClick={unsaved.undoDiscard}>Bring back the discarded text</Button>
          )}
        </div>
      </div>
    </details>
  );
}
