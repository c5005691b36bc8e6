import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Code, LoaderCircle, MessagesSquare, SlidersHorizontal, SquarePen } from "lucide-preact";
import { api, ApiError, url } from "../api.ts";
import { SaveAsCase } from "../cases/record.tsx";
import { Badge } from "../components/badge.tsx";
import { Button } from "../components/button.tsx";
import { Empty, ErrorNotice, Failure, Loading, Notice } from "../components/states.tsx";
import { count } from "../format.ts";
import { useAction, useLoad, useSettled } from "../hooks.ts";
import { href } from "../router.ts";
import { begin, cancel, retry } from "../runs/actions.ts";
import { CancelDialog } from "../runs/cancel.tsx";
import type { Run } from "../runs/shapes.ts";
import { useUnsent } from "../session.tsx";
import { encoded } from "./attachments.tsx";
import { Composer } from "./composer.tsx";
import { useConversation } from "./conversation.ts";
import { GoalPill } from "./goal.tsx";
import { Exchange } from "./messages.tsx";
import {
  newSession,
  type Preset,
  type Settings,
  useSettings,
  VariablesDialog,
  variablesFor,
} from "./settings.tsx";
import { UseDialog } from "./use.tsx";
import "./playground.css";

const RECHECK_MS = 5000;
const NEAR_THE_END_PX = 60;

interface Props {
  presetId: string;
  /** The unsaved source. Without it, the saved preset answers. */
  draft?: string;
  /** Stands at the start of the top bar. */
  lead?: ComponentChildren;
}

interface Readiness {
  preset: Preset | null;
  refusal: string | null;
}

/** What the preset offers. While a draft is broken, that is what its last good version offered. */
function useReadiness(presetId: string, draft?: string) {
  const typed = useSettled(draft), last = useRef<Readiness>({ preset: null, refusal: null });
  const path = url`admin/api/playground/${presetId}/readiness`;
  const { data } = useLoad(() => api.post<Readiness>(path, { draft: typed }), [path, typed], RECHECK_MS);
  if (data) last.current = data.preset ? data : { ...last.current, refusal: data.refusal };
  return last.current;
}

/** It fills the height of its parent. */
export function Playground(props: Props) {
  return <Panel key={props.presetId} {...props} />;
}

function Panel({ presetId, draft, lead }: Props) {
  const readiness = useReadiness(presetId, draft), { preset } = readiness;
  const [settings, setSettings] = useSettings(presetId),
    [dialog, setDialog] = useState<"variables" | "use">();
  const close = () => setDialog(undefined), activeRun = useRef<Run>(undefined);
  const [leaving, setLeaving] = useState<{ run: Run; settings: Settings }>();
  /** The run of a chat that is left would go on unseen. */
  const change = (changed: Settings) => {
    const run = changed.session !== settings.session && activeRun.current;
    if (run) setLeaving({ run, settings: changed });
    else setSettings(changed);
  };
  return (
    <section class="playground" aria-label="Playground">
      <div class="playground-bar">
        <div class="playground-lead">
          {lead ?? (
            <Badge tone={draft === undefined ? "neutral" : "accent"}>
              {draft === undefined ? "Saved preset" : "Unsaved draft"}
            </Badge>
          )}
        </div>
        <Button
          small
          kind="quiet"
          icon={SlidersHorizontal}
          title="Variables"
          disabled={!preset}
          onClick={() => setDialog("variables")}
        >
          <span>Variables</span>
        </Button>
        <Button
          small
          kind="quiet"
          icon={Code}
          title="Use this preset"
          disabled={!preset}
          onClick={() => setDialog("use")}
        >
          <span>Use this preset</span>
        </Button>
        <SaveAsCase presetId={presetId} session={settings.session} />
        <Button
          small
          kind="quiet"
          icon={SquarePen}
          title="New chat"
          onClick={() => change({ ...settings, session: newSession() })}
        >
          <span>New chat</span>
        </Button>
      </div>
      <Chat
        key={settings.session}
        {...{ presetId, draft, readiness, settings, activeRun }}
        askVariables={() => setDialog("variables")}
      />
      {leaving && (
        <CancelDialog
          run={leaving.run}
          title="Cancel this chat's run, and start a new chat?"
          onCancelled={() => setSettings(leaving.settings)}
          onClose={() => setLeaving(undefined)}
        />
      )}
      {preset && dialog === "use" && (
        <UseDialog
          preset={preset}
          draft={draft !== undefined}
          onClose={close}
        />
      )}
      {preset && dialog === "variables" && (
        <VariablesDialog preset={preset} settings={settings} onChange={change} onClose={close} />
      )}
    </section>
  );
}

/** Follows the end of the messages, unless the reader has scrolled away from it. */
function useFollowing() {
  const element = useRef<HTMLDivElement>(null), following = useRef(true);
  useLayoutEffect(() => {
    const box = element.current!;
    const observer = new ResizeObserver(() => following.current && box.scrollTo({ top: box.scrollHeight }));
    for (const part of [box, box.firstElementChild!]) observer.observe(part);
    let top = 0;
    box.onscroll = () => {
      const near = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_THE_END_PX;
      following.current = near || (following.current && box.scrollTop >= top);
      top = box.scrollTop;
    };
    // What a reader unfolds stays where it is.
    box.onclick = ({ target }) => void (following.current &&= !(target as Element).closest("summary"));
    return () => observer.disconnect();
  }, []);
  return { element, follow: () => following.current = true };
}

interface ChatProps extends Props {
  readiness: Readiness;
  settings: Settings;
  askVariables: () => void;
  activeRun: { current?: Run };
}

function Chat(
  { presetId, draft, readiness: { preset, refusal }, settings, askVariables, activeRun }: ChatProps,
) {
  const { session, user } = settings, commands = preset?.commands ?? {};
  const { runs, earlier, active, state, goalSeconds, error, reload } = useConversation(
    presetId,
    session,
  );
  activeRun.current = active;
  const [text, setText] = useUnsent(presetId);
  const [files, setFiles] = useState<File[]>([]);
  const input = useRef<HTMLTextAreaElement>(null), log = useFollowing();
  const action = useAction((
    work: () => Promise<unknown>,
  ) => (log.follow(), work().finally(() => void reload())));

  const canSend = Boolean(runs && preset && !error && !refusal);
  const trial = { draft, variables: preset ? variablesFor(preset, settings) : {} };
  const post = async (message: string, attached: File[] = []) =>
    begin(url`admin/api/playground/${presetId}/chat`, {
      message,
      attachments: await Promise.all(attached.map(encoded)),
      session,
      user: user.trim() ? user : null,
      ...trial,
    });
  const send = (message: string) => action.run(() => post(message));
  const sendTyped = () =>
    action.run(async () => {
      setText("");
      setFiles([]);
      await post(text, files).catch((refused) => {
        setFiles((since) => [...files, ...since]);
        setText((since) => text + since);
        throw refused;
      });
    });
  const code = action.error instanceof ApiError && action.error.code;
  // A refusal is old news once something that may have caused it has changed.
  useEffect(action.clearError, [draft, settings, refusal]);
  useEffect(() => void (active || action.clearError()), [active?.id]);
  useEffect(() => void (error || action.clearError()), [Boolean(error)]);
  const [stopping, setStopping] = useState<Run>();
  const stop = (run: Run) =>
    run.waiting_for.some(({ need }) => need === "approver")
      ? setStopping(run)
      : action.run(() => cancel(run.id));

  return (
    <>
      <div
        class="chat"
        ref={log.element}
        role="log"
        aria-label="Conversation"
        aria-busy={active?.status === "running"}
        tabIndex={0}
      >
        <div class="chat-column">
          {!runs && (error ? <Failure error={error} retry={reload} /> : <Loading />)}
          {runs?.length === 0 && (
            <Empty icon={MessagesSquare} title={`Try ${preset?.title ?? presetId}`}>
              {preset?.description && (
                <>
                  {preset.description}
                  <br />
                </>
              )}
              Its tools really run, as they do for an app.
            </Empty>
          )}
          {earlier > 0 && (
            <a href={href(["runs"], { preset: presetId, session })}>{count(earlier, "earlier run")}</a>
          )}
          {runs?.map((timeline) => (
            <Exchange
              key={timeline.run.id}
              timeline={timeline}
              reload={reload}
              trial={trial}
              onRetry={() => action.run(() => retry(timeline.run.id, trial))}
            />
          ))}
        </div>
      </div>
      <div class="chat-column chat-dock">
        {runs && error
          ? <Notice tone="warning" icon={LoaderCircle}>The connection is lost. Reconnecting…</Notice>
          : refusal
          ? <Notice tone="warning">{refusal}</Notice>
          : code === "missing_variable"
          ? (
            <Notice tone="warning" action={<Button small onClick={askVariables}>Set variables</Button>}>
              This preset needs values for its variables.
            </Notice>
          )
          : code === "session_busy"
          ? active && (
            <Notice tone="warning">
              This chat's run is still {active.status}. {active.status === "waiting"
                ? "First its call must be decided, on its card above."
                : "Let it end."} To give up, click Stop.
            </Notice>
          )
          : <ErrorNotice error={action.error} />}
        {state?.goal && (
          <GoalPill
            goal={state.goal}
            seconds={goalSeconds}
            estimated={!!runs?.some(({ run }) => run.state.goal && run.usage.estimated)}
            canSend={canSend && "goal" in commands}
            send={send}
            edit={(objective) => post(`/goal edit ${objective}`).then(reload)}
          />
        )}
        <Composer
          {...{ input, text, files, commands, canSend }}
          onFiles={(chosen) => (setFiles(chosen), action.clearError())}
          onText={setText}
          onSend={sendTyped}
          onStop={active && (() => stop(active))}
        >
          {"agent" in commands && (
            <button
              type="button"
              class="button quiet small chat-switch"
              role="switch"
              aria-checked={state?.agent_mode ?? false}
              disabled={!canSend}
              onClick={() => send(state?.agent_mode ? "/agent off" : "/agent on")}
            >
              Agent Mode
            </button>
          )}
          {preset?.lazy && (
            <div class="row chat-tools" role="group" aria-label="Active tools">
              <span class="hint">{state?.active_tools.length ? "Active tools" : "No active tools"}</span>
              {state?.active_tools.map((name) => <Badge key={name}>{name}</Badge>)}
            </div>
          )}
        </Composer>
      </div>
      {stopping && (
        <CancelDialog
          run={stopping}
          onCancelled={reload}
          onClose={() => setStopping(undefined)}
        />
      )}
    </>
  );
}
