/** How each kind of step looks in a timeline. */

import type { ComponentChildren } from "preact";
import {
  Braces,
  EyeOff,
  Info,
  type LucideIcon,
  MessageSquare,
  RotateCw,
  Scale,
  Server,
  Sparkles,
  User,
  Wrench,
} from "lucide-preact";
import { Button } from "../../components/button.tsx";
import { Prose } from "../../components/prose.tsx";
import { Attached } from "../../features/runs/attached.tsx";
import { CallCard } from "../../features/runs/call.tsx";
import { amountOf, costNamed, tokensInAndOut } from "../../features/runs/figures.ts";
import { Reasoning } from "../../features/runs/reasoning.tsx";
import type { Step, Usage } from "../../features/runs/types.ts";
import { duration, joined, words } from "../../lib/format.ts";
import { describeHook } from "./hook.tsx";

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

interface Described {
  icon: LucideIcon;
  title: string;
  figures?: string;
  action?: ComponentChildren;
  body?: ComponentChildren;
}

function usageOf(usage: Usage): string {
  const amount = amountOf(usage);
  return amount.tokens ? joined(`tokens ${tokensInAndOut(usage)}`, costNamed(amount)) : "no tokens reported";
}

export function describeStep(step: Step, showRequest: (round: number) => void): Described {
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
    case "hook":
      return describeHook(step);
    case "consultation":
      return {
        icon: Scale,
        title: "Asked by a handler",
        figures: usageOf(step.usage),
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
          step.usage ? usageOf(step.usage) : "not complete",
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
