import { useEffect, useRef, useState } from "preact/hooks";
import { Download } from "lucide-preact";
import { api, messageOf } from "../api.ts";
import { Button } from "../components/button.tsx";
import { Dialog } from "../components/dialog.tsx";
import { Field } from "../components/field.tsx";
import { ErrorNotice, Loading, Notice } from "../components/states.tsx";
import { toast } from "../components/toast.tsx";
import { useAction, useLoad } from "../hooks.ts";
import { useSession } from "../session.tsx";
import { Diff } from "./diff.tsx";
import { download } from "./download.ts";
import type { Draft } from "./draft.ts";
import { Breaks, ProblemList, Refusal } from "./problems.tsx";
import { type File, isError } from "./shapes.ts";
import { CommittedFirst } from "./uncommitted.tsx";

interface Props {
  draft: Draft;
  versioned: boolean;
  onClose: () => void;
}

export function SaveDialog(props: Props) {
  // Held here, so that it outlasts a conflict.
  const [message, setMessage] = useState("");
  const { draft, onClose } = props;
  if (draft.theirs && !draft.waiting.length) {
    return <Conflict draft={draft} theirs={draft.theirs} onClose={onClose} />;
  }
  return <Review {...props} message={message} setMessage={setMessage} />;
}

function Review(
  { draft, versioned, onClose, message, setMessage }: Props & {
    message: string;
    setMessage: (text: string) => void;
  },
) {
  const { read_only } = useSession();
  const { problems, breaks } = draft.checked!;
  const usual = `${draft.saved.base ? "Update" : "Add"} ${draft.id}`;
  const blocked = problems.some(isError) || breaks.length > 0;
  // During a slow save, the dialog can be closed and another one opened.
  const open = useRef(true);
  useEffect(() => () => void (open.current = false), []);
  const save = useAction(async () => {
    if (read_only) download(`${draft.id}.yaml`, draft.source);
    else if (draft.saving) return;
    else {
      await draft.save(message.trim() || usual).catch((error) => {
        if (!open.current && !draft.theirs) toast(`Not saved. ${messageOf(error)}`, "danger");
        throw error;
      });
      toast(draft.unsaved ? "Saved, without what you have typed since." : "Saved. The change is live.");
    }
    if (open.current) onClose();
  });
  return (
    <Dialog
      wide
      title={read_only ? "Download your changes" : "Save your changes"}
      onClose={onClose}
      onSubmit={save.run}
      actions={
        <>
          <Button onClick={onClose}>Keep editing</Button>
          <Button
            type="submit"
            kind="primary"
            busy={save.busy || draft.saving}
            disabled={!draft.settled || (blocked && !read_only)}
          >
            {read_only ? "Download" : versioned ? "Save and commit" : "Save"}
          </Button>
        </>
      }
    >
      {read_only && (
        <Notice>
          This server saves nothing. Put the file in your repository, by pull request for example.
        </Notice>
      )}
      {draft.settled && (
        <>
          {breaks.length
            ? <Breaks ids={breaks} />
            : blocked && (
              <Notice tone="danger">Mend the errors first. A file with errors can’t be served.</Notice>
            )}
          <ProblemList problems={problems} />
          <Diff from={draft.saved.source} to={draft.source} />
          <CommittedFirst draft={draft} />
        </>
      )}
      {!draft.settled && (draft.trouble ? <ErrorNotice error={draft.trouble} /> : <Loading />)}
      {versioned && !read_only && (
        <Field label="Message" hint="Say why, for whoever reads the history.">
          <input
            autofocus
            placeholder={usual}
            value={message}
            onInput={(event) => setMessage(event.currentTarget.value)}
          />
        </Field>
      )}
      <Refusal error={save.error} />
    </Dialog>
  );
}

function Conflict({ draft, theirs, onClose }: { draft: Draft; theirs: File; onClose: () => void }) {
  const { saved, source: mine } = draft;
  const gone = theirs.base === null;
  const merged = useLoad(
    async () =>
      gone || saved.base === null ? { source: null } : await api.post<{ source: string | null }>(
        "admin/api/merge",
        { base: saved.source, mine, theirs: theirs.source },
      ),
    [saved.base, mine, theirs.base],
  );
  const both = merged.data?.source;
  const versions = [["Theirs", theirs.source], ["Yours", mine]].slice(gone ? 1 : 0);
  return (
    <Dialog
      wide
      title={gone ? "This file was deleted meanwhile" : "This file was changed meanwhile"}
      onClose={onClose}
      actions={
        <>
          {!gone && (
            <Button onClick={() => (draft.startFrom(theirs, theirs.source, mine), onClose())}>
              Take theirs
            </Button>
          )}
          <Button onClick={() => draft.startFrom(theirs, mine, theirs.source)}>Keep mine</Button>
          {!gone && (
            <Button
              kind="primary"
              busy={!merged.data && !merged.error}
              disabled={!both}
              onClick={() => draft.startFrom(theirs, both!)}
            >
              Combine both
            </Button>
          )}
        </>
      }
    >
      <p>
        {gone
          ? "Keep your version to make the file anew."
          : both
          ? "Your changes don’t collide, so both can stay."
          : `${
            merged.data ? "These changes can’t be combined with certainty. " : ""
          }The version that you don’t choose is set aside, and not lost.`}{" "}
        Nothing is saved before you have seen the result.
      </p>
      <ErrorNotice error={merged.error} />
      <div class="versions">
        {versions.map(([name, text]) => (
          <section key={name} class="stack" aria-label={name}>
            <div class="row">
              <h3 class="grow">{name}</h3>
              <Button small kind="quiet" icon={Download} onClick={() => download(`${draft.id}.yaml`, text)}>
                Download
              </Button>
            </div>
            <Diff from={saved.source} to={text} />
          </section>
        ))}
      </div>
    </Dialog>
  );
}
