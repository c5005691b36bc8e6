import { useState } from "preact/hooks";
import { ArrowDown, ArrowUp, GitBranch, RefreshCw } from "lucide-preact";
import { Badge } from "../../components/badge.tsx";
import { Button } from "../../components/button.tsx";
import { Icon } from "../../components/icon.tsx";
import { ErrorNotice, Notice } from "../../components/states.tsx";
import { toast } from "../../components/toast.tsx";
import { ErrorWithProblems } from "../../features/drafts/problems.tsx";
import type { GitStatus } from "../../features/drafts/types.ts";
import { api, ApiError } from "../../lib/api.ts";
import { useAction, useLoad } from "../../lib/hooks.ts";
import { useSession } from "../../lib/session.ts";
import { type Choices, type Diverged, MergeDialog } from "./merge.tsx";

const DONE = {
  init: "From now on, each save is a commit.",
  fetch: "Checked the remote.",
  pull: "Pulled.",
  push: "Pushed.",
};

export const useGit = () => useLoad(() => api.get<GitStatus>("admin/api/git"), []);

export function GitBar({ onChange }: { onChange: () => void }) {
  const { role, read_only } = useSession();
  const { data: git, error, reload } = useGit();
  const [diverged, setDiverged] = useState<Diverged>();
  const send = async (verb: keyof typeof DONE, choices?: Choices) => {
    try {
      await api.post(`admin/api/git/${verb}`, choices).finally(reload);
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "diverged")) throw error;
      const now = error.body as Diverged;
      if (choices && (choices.ours !== now.ours || choices.theirs !== now.theirs)) {
        toast("New commits came in meanwhile. Choose again.", "danger");
      }
      return setDiverged(now);
    }
    setDiverged(undefined);
    onChange();
    toast(DONE[verb]);
  };
  const act = useAction(send);
  const mayAct = role === "admin" && !read_only;
  if (!git) return <ErrorNotice error={error} />;
  if (git.problem) return <Notice tone="warning">{git.problem}</Notice>;
  return (
    <section class="stack" aria-label="Git">
      {git.repository
        ? (
          <div class="row git-bar">
            <span class="row grow muted">
              <Icon of={GitBranch} />
              {git.branch ?? "No branch"}
              <span>
                · {git.remote
                  ? (git.ahead || git.behind ? git.remote : `in step with ${git.remote}`)
                  : "no remote"}
              </span>
              {git.ahead > 0 && <Badge tone="accent">{git.ahead} ahead</Badge>}
              {git.behind > 0 && <Badge tone="warning">{git.behind} behind</Badge>}
            </span>
            {git.remote && mayAct && (
              <span class="row">
                <Button
                  small
                  kind="quiet"
                  icon={RefreshCw}
                  busy={act.busy}
                  onClick={() => act.run("fetch")}
                >
                  Check remote
                </Button>
                <Button small icon={ArrowDown} onClick={() => act.run("pull")}>Pull</Button>
                <Button small icon={ArrowUp} onClick={() => act.run("push")}>Push</Button>
              </span>
            )}
          </div>
        )
        : mayAct && (
          <Notice
            icon={GitBranch}
            action={
              <Button
                small
                busy={act.busy}
                onClick={() => act.run("init")}
              >
                Start a git repository
              </Button>
            }
          >
            These presets have no history. In a git repository, each save can be looked up and undone.
          </Notice>
        )}
      <ErrorWithProblems error={act.error} />
      {git.ahead > 0 && git.behind > 0 && mayAct && !act.error && (
        <span class="hint">Both sides have new commits. Pull merges them, and then you can push.</span>
      )}
      {diverged && (
        <MergeDialog
          key={diverged.ours + diverged.theirs}
          diverged={diverged}
          pull={(choices) => send("pull", choices)}
          onClose={() => setDiverged(undefined)}
        />
      )}
    </section>
  );
}
