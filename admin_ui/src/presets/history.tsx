import { useState } from "preact/hooks";
import { ChevronRight, History as HistoryIcon, RotateCcw } from "lucide-preact";
import { api, url } from "../api.ts";
import { Badge } from "../components/badge.tsx";
import { Button } from "../components/button.tsx";
import { Dialog } from "../components/dialog.tsx";
import { Icon } from "../components/icon.tsx";
import { Empty, Failure, Loading, Notice } from "../components/states.tsx";
import { toast } from "../components/toast.tsx";
import { ago } from "../format.ts";
import { useAction, useLoad } from "../hooks.ts";
import { useSession } from "../session.tsx";
import { Diff, Hunks } from "./diff.tsx";
import type { Draft } from "./draft.ts";
import { Refusal } from "./problems.tsx";
import { type Commit, type File, type Hunk, presetPath } from "./shapes.ts";
import { CommittedFirst } from "./uncommitted.tsx";

export function Byline({ commit }: { commit: Commit }) {
  const date = new Date(commit.date);
  return (
    <span class="hint">
      {commit.author} · <time datetime={commit.date} title={date.toLocaleString()}>{ago(date)}</time> ·{" "}
      <code>{commit.commit.slice(0, 7)}</code>
    </span>
  );
}

export function History({ draft, versioned, cursor }: { draft: Draft; versioned: boolean; cursor?: string }) {
  const [more, setMore] = useState(false);
  const { data: page, error, reload } = useLoad(
    () =>
      api.get<{ data: Commit[]; next: string | null }>(
        `${presetPath(draft.id)}/history${cursor ? url`?cursor=${cursor}` : ""}`,
      ),
    [draft.id, draft.saved.base, cursor],
  );
  if (!page) return error ? <Failure error={error} retry={reload} /> : <Loading />;
  if (!page.data.length) {
    return (
      <Empty icon={HistoryIcon} title="No history yet">
        {versioned
          ? "Each save shows up here, with who made it and why."
          : "The presets are not in a git repository. An admin can start one above the list of presets."}
      </Empty>
    );
  }
  return (
    <>
      <ol class="card items">
        {page.data.map((commit) => <Entry key={commit.commit} draft={draft} commit={commit} />)}
      </ol>
      {page.next && (more
        ? <History draft={draft} versioned cursor={page.next} />
        : <Button onClick={() => setMore(true)}>Show older</Button>)}
    </>
  );
}

function Entry({ draft, commit }: { draft: Draft; commit: Commit }) {
  const [open, setOpen] = useState(false);
  const [subject, ...rest] = commit.message.split("\n"), body = rest.join("\n").trim();
  return (
    <li>
      <div class="item-head">
        <button type="button" class="item-toggle" aria-expanded={open} onClick={() => setOpen(!open)}>
          <Icon of={ChevronRight} />
          <span class="item-name">
            <strong>{subject}</strong>
            <Byline commit={commit} />
          </span>
          {commit.change !== "changed" && (
            <Badge tone={commit.change === "added" ? "success" : "danger"}>{commit.change}</Badge>
          )}
        </button>
      </div>
      {open && (
        <div class="item-body stack">
          {body && <p class="commit-body">{body}</p>}
          <Version draft={draft} commit={commit} />
        </div>
      )}
    </li>
  );
}

function Version({ draft, commit }: { draft: Draft; commit: Commit }) {
  const { read_only } = useSession();
  const [asking, setAsking] = useState(false);
  const { data, error, reload } = useLoad(
    () => api.get<{ source: string; hunks: Hunk[] }>(presetPath(draft.id) + url`/history/${commit.commit}`),
    [commit.commit],
  );
  const present = draft.theirs ?? draft.saved;
  const restore = useAction(async () => {
    const mine = draft.unsaved ? draft.source : undefined;
    const file = await api.post<File>(`${presetPath(draft.id)}/restore`, {
      commit: commit.commit,
      base: present.base,
    });
    draft.startFrom(file, file.source, mine);
    setAsking(false);
    toast("Restored, as a new commit.");
  });
  if (!data) return error ? <Failure error={error} retry={reload} /> : <Loading />;
  const load = () => (draft.type(data.source), toast("This version is now your draft."));
  return (
    <>
      <Hunks hunks={data.hunks} />
      <div class="row">
        {data.source === present.source
          ? <span class="hint">This is the saved version.</span>
          : (
            <Button small icon={RotateCcw} onClick={() => setAsking(true)}>
              {commit.change === "deleted" ? "Restore as it was before" : "Restore this version"}
            </Button>
          )}
      </div>
      {asking && (
        <Dialog
          wide
          title="Restore this version?"
          onClose={() => setAsking(false)}
          onSubmit={restore.run}
          actions={
            <>
              <Button onClick={() => (load(), setAsking(false))}>Use as draft</Button>
              {!read_only && (
                <Button type="submit" kind="primary" autofocus busy={restore.busy}>Restore</Button>
              )}
            </>
          }
        >
          <p>
            {read_only
              ? "This server saves nothing, but you can try this version as a draft and download it."
              : "These changes go live at once, as a new commit. The history stays as it is."}
          </p>
          {draft.unsaved && !read_only && (
            <Notice tone="warning">Restoring sets your unsaved changes aside.</Notice>
          )}
          <Diff from={present.source} to={data.source} />
          <CommittedFirst draft={draft} />
          <Refusal error={restore.error} />
        </Dialog>
      )}
    </>
  );
}
