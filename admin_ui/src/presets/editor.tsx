import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ArrowLeft, CircleCheck, Copy, Download, Feather, FileX, Play, Trash2, X } from "lucide-preact";
import { messageOf } from "../api.ts";
import { Cases } from "../cases/cases.tsx";
import { OrphanCases } from "../cases/orphan.tsx";
import { Badge } from "../components/badge.tsx";
import { Button, IconButton } from "../components/button.tsx";
import { Icon } from "../components/icon.tsx";
import { Empty, Failure, Loading, Notice } from "../components/states.tsx";
import { toast } from "../components/toast.tsx";
import { useTitle } from "../hooks.ts";
import { Playground } from "../playground/playground.tsx";
import { Preview } from "../preview/preview.tsx";
import { href, lastSeen, navigate } from "../router.ts";
import { useSession } from "../session.tsx";
import { CreateDialog } from "./create.tsx";
import { DeleteDialog } from "./delete.tsx";
import { download } from "./download.ts";
import { type Draft, useDraft } from "./draft.ts";
import { Form } from "./form/form.tsx";
import { useGit } from "./git.tsx";
import { History } from "./history.tsx";
import { Breaks, ProblemList } from "./problems.tsx";
import { SaveDialog } from "./save.tsx";
import { type Problem, SHARED } from "./shapes.ts";
import { UndoButtons } from "./undo.tsx";
import { UncommittedNotice } from "./uncommitted.tsx";
import { YamlView } from "./yaml.tsx";

const VIEWS = { form: "Form", yaml: "YAML", preview: "Preview", tests: "Tests", history: "History" };
/** The same width as in presets.css. */
const ROOM_FOR_TWO = "(min-width: 1100px)";

export function Editor({ id, view }: { id: string; view: string }) {
  const { read_only, role } = useSession();
  const draft = useDraft(id), shared = SHARED.get(id);
  const versioned = useGit().data?.repository ?? true;
  const [dialog, setDialog] = useState<"save" | "duplicate" | "delete">();
  const [trying, setTrying] = useState(() => matchMedia(ROOM_FOR_TWO).matches);
  const [commits, setCommits] = useState(0);
  const [picked, setPicked] = useState<Problem>();
  const title = shared?.title ?? String(draft.checked?.data?.title || id);
  useTitle(title);
  useEffect(() => {
    const listening = new AbortController();
    // With room for one only, the chat would cover what is being edited.
    matchMedia(ROOM_FOR_TWO).addEventListener("change", ({ matches }) => setTrying(matches), listening);
    addEventListener("keydown", (event) => {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      if (draft.unsaved) setDialog((open) => open ?? "save");
    }, listening);
    return () => listening.abort();
  }, [draft]);

  if (!draft.loaded || !draft.checked) {
    return draft.trouble ? <Failure error={draft.trouble} retry={() => draft.watch()} /> : <Loading />;
  }
  if (draft.missing && !(shared && role === "admin")) {
    return <Missing draft={draft} versioned={versioned} />;
  }

  const close = () => setDialog(undefined);
  const offered = (name: string) =>
    name === "preview" ? !shared : name !== "tests" || (!shared && role === "admin");
  const panes: Record<string, JSX.Element> = {
    preview: <Preview draft={draft} />,
    tests: <Cases draft={draft} />,
    history: <History key={commits} draft={draft} versioned={versioned} />,
  };
  const pick = (problem: Problem) => (setPicked({ ...problem }), navigate(["presets", id], { view: "yaml" }));
  const discard = () => (draft.discard(), toast("Discarded. Undo brings your changes back."));
  return (
    <div class={`editor ${trying && !shared ? "trying" : ""}`}>
      <div class="editor-head">
        <div class="row editor-name">
          <a
            class="button quiet square"
            href={lastSeen("presets")}
            aria-label="All presets"
            title="All presets"
          >
            <Icon of={ArrowLeft} />
          </a>
          <h1 class="truncate">{title}</h1>
          {title !== id && <code class="muted truncate">{id}</code>}
          {draft.checked.lazy && <Badge icon={Feather}>Lazy</Badge>}
          {draft.unsaved && <Badge tone="accent">Unsaved</Badge>}
        </div>
        <div class="row editor-actions">
          <IconButton
            icon={Download}
            label="Download the file"
            disabled={draft.waiting.length > 0}
            onClick={() => download(`${id}.yaml`, draft.source)}
          />
          {!shared && <IconButton icon={Copy} label="Duplicate" onClick={() => setDialog("duplicate")} />}
          {!shared && !read_only && draft.saved.base && (
            <IconButton
              icon={Trash2}
              label="Delete"
              onClick={() => setDialog("delete")}
            />
          )}
          <span class="grow" />
          {!shared && (
            <Button icon={Play} aria-pressed={trying} onClick={() => setTrying(!trying)}>Try it</Button>
          )}
          <Button
            kind="primary"
            disabled={!draft.unsaved}
            aria-keyshortcuts="Control+S Meta+S"
            onClick={() => setDialog("save")}
          >
            {read_only ? "Download…" : "Save…"}
          </Button>
        </div>
      </div>
      <div class="editor-main">
        <div class="editor-bar">
          <nav class="tabs" aria-label="Views">
            {Object.entries(VIEWS).filter(([name]) => offered(name)).map(([name, label]) => (
              <a
                key={name}
                href={href(["presets", id], { view: name })}
                aria-current={name === view ? "page" : undefined}
                onClick={() => setPicked(undefined)}
              >
                {label}
              </a>
            ))}
          </nav>
          {draft.unsaved && (
            <Button small kind="quiet" icon={X} title="Discard" onClick={discard}>
              <span>Discard</span>
            </Button>
          )}
          <UndoButtons draft={draft} />
        </div>
        <Notices draft={draft} onCompare={() => setDialog("save")} onCommit={() => setCommits(commits + 1)} />
        {view === "yaml" ? <YamlView draft={draft} picked={picked} /> : (
          <div class="pane" key={view}>
            <div class="pane-content stack">
              {offered(view) && Object.hasOwn(panes, view) ? panes[view] : <Form draft={draft} />}
            </div>
          </div>
        )}
        <div
          class="editor-status"
          role="status"
          aria-label="Problems"
          aria-busy={!draft.settled}
          tabindex={draft.checked.problems.length ? 0 : undefined}
        >
          <Breaks ids={draft.checked.breaks} />
          <ProblemList problems={draft.checked.problems} onPick={pick} />
          {!draft.checked.problems.length && !draft.checked.breaks.length && (
            <span class="row hint">
              <Icon of={CircleCheck} size={14} />No problems
            </span>
          )}
        </div>
      </div>
      {!shared && (
        <aside class="editor-side" aria-label="Playground" hidden={!trying}>
          <Playground presetId={id} draft={draft.unsaved ? draft.source : undefined} />
        </aside>
      )}
      {dialog === "save" && <SaveDialog draft={draft} versioned={versioned} onClose={close} />}
      {dialog === "delete" && <DeleteDialog draft={draft} versioned={versioned} onClose={close} />}
      {dialog === "duplicate" && <CreateDialog original={{ title, draft }} onClose={close} />}
    </div>
  );
}

function Notices(
  { draft, onCompare, onCommit }: { draft: Draft; onCompare: () => void; onCommit: () => void },
) {
  return (
    <div class="editor-notices">
      {!!draft.trouble && <Notice tone="warning">{messageOf(draft.trouble)} Your changes stay here.</Notice>}
      {draft.unsaved && !draft.keptInBrowser && (
        <Notice tone="warning">
          This browser has no room to keep your draft. Save or download it before you leave.
        </Notice>
      )}
      {draft.theirs && (
        <Notice tone="warning" action={<Button small onClick={onCompare}>Compare</Button>}>
          This file was {draft.theirs.base ? "changed" : "deleted"} while you were editing.
        </Notice>
      )}
      <UncommittedNotice draft={draft} onCommit={onCommit} />
      {draft.aside.map((version) => (
        <Notice
          key={version}
          action={
            <>
              <Button small onClick={() => download(`${draft.id}.yaml`, version)}>Download it</Button>
              <Button small kind="quiet" onClick={() => draft.forget(version)}>Forget it</Button>
            </>
          }
        >
          Another version is set aside in this browser.
        </Notice>
      ))}
    </div>
  );
}

function Missing({ draft, versioned }: { draft: Draft; versioned: boolean }) {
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
