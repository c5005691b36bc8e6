import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import {
  ArrowLeft,
  Braces,
  EyeOff,
  Info,
  type LucideIcon,
  MessageSquare,
  MessagesSquare,
  RotateCw,
  Scale,
  Server,
  Sparkles,
  Square,
  User,
  Wrench,
} from "lucide-preact";
import { api, url } from "../api.ts";
import { Badge } from "../components/badge.tsx";
import { Button } from "../components/button.tsx";
import { Icon } from "../components/icon.tsx";
import { Prose } from "../components/prose.tsx";
import { ErrorNotice, Failure, Loading, Notice } from "../components/states.tsx";
import { words } from "../format.ts";
import { useAction, useLoad, useTitle } from "../hooks.ts";
import { href, lastSeen, navigate } from "../router.ts";
import { retry } from "./actions.ts";
import { Attached } from "./attached.tsx";
import { awaitedCalls, CallCard, Decision, waitKey } from "./call.tsx";
import { CancelDialog } from "./cancel.tsx";
import {
  amountOf,
  costNamed,
  costOf,
  duration,
  joined,
  secondsBetween,
  tokensInAndOut,
  tokensOf,
} from "./figures.ts";
import { RequestDialog } from "./request.tsx";
import { titleOf } from "./row.tsx";
import type { Step, Timeline, Usage } from "./shapes.ts";
import { StatusBadge } from "./status.tsx";

const REFRESH_MS = 1500;

const SPEAKERS = {
  user: [User, "Message"],
  assistant: [MessageSquare, "Answer"],
  hidden: [EyeOff, "Hidden message"],
  note: [Info, "Note"],
  server: [Server, "Server"],
} as const;

const NOT_RETRIED: Record<string, string> = {
  visible_text: "The caller had already seen part of the answer",
  hosted_tool: "The provider had already run a tool of its own",
  unknown_event: "The provider may already have acted",
  explicit_failure: "Another try would fail the same way",
  side_effect: "The call may have taken effect",
  cancelled: "The run was cancelled",
  budget_spent: "No retries or time left",
};

const OUTCOMES = { succeeded: "A later try worked", stopped: "No later try worked", unknown: "" };

export function RunTimeline({ id }: { id: string }) {
  useTitle("Run");
  const [settled, setSettled] = useState(false);
  const { data, error, reload } = useLoad(
    async () => {
      const timeline = await api.get<Timeline>(url`admin/api/runs/${id}`);
      setSettled(timeline.run.ended_at !== null && !timeline.awaited.length && !timeline.retryable);
      return timeline;
    },
    [id],
    settled ? undefined : REFRESH_MS,
  );
  return (
    <div class="page">
      <a class="run-back" href={lastSeen("runs")}>
        <Icon of={ArrowLeft} size={14} />Runs
      </a>
      {data && <ErrorNotice error={error} />}
      {data
        ? <Details timeline={data} reload={reload} />
        : error
        ? <Failure error={error} retry={reload} />
        : <Loading />}
    </div>
  );
}

function Details({ timeline, reload }: { timeline: Timeline; reload: () => Promise<void> }) {
  const { run, steps } = timeline, [round, setRound] = useState<number>();
  const conversation = ["runs", run.id, "conversation"], { amount } = timeline;
  const itemized = amount.tokens === run.usage.input_tokens + run.usage.output_tokens;
  const [cancelling, setCancelling] = useState(false);
  const again = useAction(() => retry(run.id).then(() => navigate(conversation)).finally(reload));
  const facts: Record<string, ComponentChildren> = {
    "Preset": <a href={href(["presets", run.preset])}>{run.preset}</a>,
    "Revision": <span class="mono">{run.revision}</span>,
    "Session": <a href={href(conversation)}>{run.session}</a>,
    "Key": timeline.owner,
    "User": run.user,
    "Started": new Date(run.created_at).toLocaleString(),
    "Time": run.ended_at && duration(secondsBetween(run.created_at, run.ended_at)),
    "Tokens": amount.tokens > 0 && (itemized ? tokensInAndOut(run.usage) : tokensOf(amount)),
    "Cost": amount.tokens > 0 && costOf(amount),
    "Stop reason": run.stop_reason && words(run.stop_reason),
    "Retry of": timeline.retry_of && <a href={href(["runs", timeline.retry_of])}>the failed run</a>,
    "Retried by": timeline.retried_by && <a href={href(["runs", timeline.retried_by])}>a later run</a>,
    "Variables": Object.keys(timeline.variables).length > 0 &&
      Object.entries(timeline.variables).map(([name, value]) => (
        <p key={name} class="run-variable">
          <span class="mono">{name}</span>: {value}
        </p>
      )),
  };
  return (
    <>
      <div class="page-head">
        <div class="run-heading">
          <h1 class="truncate">{titleOf(timeline)}</h1>
          <div class="row">
            <StatusBadge status={run.status} />
            {timeline.draft && <Badge>Draft</Badge>}
            <span class="hint mono">{run.id}</span>
          </div>
        </div>
        <a class="button" href={href(conversation)}>
          <Icon of={MessagesSquare} />Conversation
        </a>
        {!run.ended_at && <Button icon={Square} onClick={() => setCancelling(true)}>Cancel run</Button>}
        {timeline.retryable && (
          <Button icon={RotateCw} busy={again.busy} onClick={() => again.run()}>Retry</Button>
        )}
      </div>
      <ErrorNotice error={again.error} />
      {run.error && <Notice tone="danger">{run.error.message}</Notice>}
      {awaitedCalls(timeline).map((call) => (
        <Decision key={waitKey(call)} summary={timeline} call={call} onDecided={reload} />
      ))}
      <dl class="card run-facts">
        {Object.entries(facts).filter(([, value]) => value).map(([name, value]) => (
          <div key={name}>
            <dt class="hint">{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <h2>Timeline</h2>
      <ol class="timeline" aria-label="Timeline">
        {steps.map((step, index) => {
          const { icon, title, figures, action, body } = describe(step, setRound);
          return (
            <li key={index} class={step.type === "said" ? `step-${step.role}` : `step-${step.type}`}>
              <span class="step-icon">
                <Icon of={icon} size={14} />
              </span>
              <div class="step-head">
                <h3>{title}</h3>
                {figures && <span class="hint">{figures}</span>}
                {action}
              </div>
              <time class="hint" dateTime={step.at}>
                +{duration(secondsBetween(run.created_at, step.at))}
              </time>
              {body && <div class="step-body">{body}</div>}
            </li>
          );
        })}
      </ol>
      {cancelling && <CancelDialog run={run} onCancelled={reload} onClose={() => setCancelling(false)} />}
      {round && <RequestDialog timeline={timeline} round={round} onClose={() => setRound(undefined)} />}
    </>
  );
}

interface Described {
  icon: LucideIcon;
  title: string;
  figures?: string;
  action?: ComponentChildren;
  body?: ComponentChildren;
}

function used(usage: Usage): string {
  const amount = amountOf(usage);
  return amount.tokens ? joined(`tokens ${tokensInAndOut(usage)}`, costNamed(amount)) : "no tokens reported";
}

function describe(step: Step, showRequest: (round: number) => void): Described {
  switch (step.type) {
    case "said":
      return {
        icon: SPEAKERS[step.role][0],
        title: SPEAKERS[step.role][1],
        body: (
          <p>
            {step.role === "note" ? <Prose text={step.text} /> : step.text}
            <Attached files={step.attachments} />
          </p>
        ),
      };
    case "call":
      return { icon: Wrench, title: "Tool call", body: <CallCard call={step.call} seconds={step.seconds} /> };
    case "consultation":
      return {
        icon: Scale,
        title: "Asked by a handler",
        figures: used(step.usage),
        body: <p>{step.error ? <Prose text={step.error} /> : step.text}</p>,
      };
    case "retry": {
      const { retry_scope, restart_boundary, outcome, reason } = step.retry;
      const retried = restart_boundary === "still_open";
      return {
        icon: RotateCw,
        title: `${retry_scope === "tool_call" ? "Tool call" : "Generation"} ${
          retried ? "retried" : "not retried"
        }`,
        figures: retried ? OUTCOMES[outcome] : NOT_RETRIED[restart_boundary] ?? words(restart_boundary),
        body: (
          <p>
            <Prose text={reason} />
          </p>
        ),
      };
    }
    case "generation":
      return {
        icon: Sparkles,
        title: `Generation ${step.round}`,
        figures: joined(
          step.model && `model ${step.model}`,
          step.usage ? used(step.usage) : "not complete",
          step.seconds !== null && duration(step.seconds),
          step.tool_choice !== "auto" &&
            (step.tool_choice === "none" ? "tools turned off" : "had to call a tool"),
          step.text && !step.shown && "not shown to the caller",
        ),
        action: (
          <Button small kind="quiet" icon={Braces} onClick={() => showRequest(step.round)}>Request</Button>
        ),
        body: (step.reasoning || step.text) && (
          <>
            <Reasoning text={step.reasoning} />
            <p>{step.text}</p>
          </>
        ),
      };
  }
}

export function Reasoning({ text }: { text: string }) {
  return text
    ? (
      <details class="reasoning muted">
        <summary>Reasoning</summary>
        <p>{text}</p>
      </details>
    )
    : null;
}
