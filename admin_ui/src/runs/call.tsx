import { useState } from "preact/hooks";
import { Check, ChevronRight, CircleHelp, Hand, Wrench } from "lucide-preact";
import { Button } from "../components/button.tsx";
import { Copyable } from "../components/copyable.tsx";
import { Icon } from "../components/icon.tsx";
import { useAction } from "../hooks.ts";
import { useSession } from "../session.tsx";
import type { Trial } from "./actions.ts";
import { decide, DECISIONS, type Verdict } from "./decide.ts";
import { duration } from "./figures.ts";
import type { Awaited, Call, Summary } from "./shapes.ts";
import { StatusBadge } from "./status.tsx";
import "./call.css";

/** Characters that are invisible or turn the text around are spelled out. */
function spelled(value: unknown, indent?: number): string {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, indent);
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/\p{Cf}/gu, (found) => found.split("").map(escape).join(""));
}

interface FactsProps {
  call: Call;
  variables?: Summary["variables"];
  fixed?: Awaited["fixed"];
}

function Facts({ call, variables = {}, fixed = {} }: FactsProps) {
  return (
    <dl class="call-facts">
      <dt>Arguments</dt>
      <dd>
        <Copyable text={spelled(call.arguments, 2)} label="the arguments" />
      </dd>
      {(!fixed || Object.keys(fixed).length > 0) && (
        <>
          <dt>Fixed arguments, which are sent too</dt>
          <dd>
            {fixed
              ? <Copyable text={spelled(fixed, 2)} label="the fixed arguments" />
              : "Not known, since the tool can't be loaded now."}
          </dd>
        </>
      )}
      {Object.keys(variables).length > 0 && (
        <>
          <dt>Variables, which the tool may use</dt>
          <dd>
            <Copyable text={spelled(variables, 2)} label="the variables" />
          </dd>
        </>
      )}
      {call.result !== null && (
        <>
          <dt>Result</dt>
          <dd>
            <Copyable text={call.result} label="the result" />
          </dd>
        </>
      )}
      <dt>Operation id</dt>
      <dd>
        <Copyable text={call.operation_id} label="the operation id" />
      </dd>
      {call.decisions.length > 0 && <dt>Decided by</dt>}
      {call.decisions.map(({ decision, by, at, reason }, index) => (
        <dd key={index}>
          {by}, <time dateTime={at}>{new Date(at).toLocaleString()}</time>: {decision}
          {reason && ` (${reason})`}
        </dd>
      ))}
    </dl>
  );
}

export function CallCard({ call, seconds }: { call: Call; seconds?: number | null }) {
  return (
    <details class="call card">
      <summary>
        <Icon of={ChevronRight} size={14} />
        <Icon of={Wrench} size={14} />
        <span class="call-name mono truncate">{call.name}</span>
        <span class="grow mono muted truncate">
          {spelled(call.arguments).replace(/^\{\}$/, "").slice(0, 200)}
        </span>
        {seconds != null && <span class="hint call-time">{duration(seconds)}</span>}
        <StatusBadge status={call.status} />
      </summary>
      <Facts call={call} />
    </details>
  );
}

export function awaitedCalls({ run, awaited }: Summary): Call[] {
  return run.tool_calls.filter(({ id }) => awaited.includes(id));
}

/** A call that waits again, after a decision, is a new question. */
export const waitKey = (call: Call) => `${call.operation_id} ${call.status} ${call.decisions.length}`;

const WHY: Record<Awaited["why"], string> = {
  approval: "The preset asks for approval of each call of this tool.",
  approver: "The preset asks for a second person's approval of each call of this tool.",
  earlier_outcome: "An earlier call of this tool had an unknown outcome, so this one may repeat it.",
  outcome: "It may have taken effect. Look up the operation id in the target system before you decide.",
};

interface DecisionProps {
  summary: Summary;
  call: Call;
  trial?: Trial;
  /** It no longer waits, and only keeps its place. */
  gone?: boolean;
  /** Also after a refusal, since somebody else may have decided first. */
  onDecided: () => Promise<void>;
}

export function Decision(
  { summary: { run, variables, waits }, call, trial, gone, onDecided }: DecisionProps,
) {
  const unknown = call.status === "unknown", [text, setText] = useState(""), wait = waits[call.id];
  const { role } = useSession(), mayDecide = !call.needs_approver || ["approver", "admin"].includes(role);
  const send = useAction((verdict: Verdict) => decide(run.id, call, verdict, text, trial).then(onDecided));
  const verdicts: Verdict[] = !unknown
    ? ["deny", "approve"]
    : run.ended_at
    ? ["succeeded", "failed"]
    : ["succeeded", "failed", "retry"];
  const title = gone ? "no longer waits" : unknown ? "has an unknown outcome" : "needs approval";
  const remark = unknown ? "What the system shows (optional)" : "Reason (optional)";
  return (
    <div class="decision card" role="group" aria-label={`${call.name} ${title}`}>
      <p class="decision-head">
        <Icon of={unknown ? CircleHelp : Hand} />
        <span>
          <strong class="mono">{call.name}</strong> {title}
        </span>
      </p>
      <p class="muted">
        {WHY[wait.why]} {call.needs_approver && "An approver or an admin must decide."}
      </p>
      <Facts call={call} variables={variables} fixed={wait.fixed} />
      {mayDecide && (
        <div class="decision-foot">
          <div class="row" inert={gone}>
            <input
              aria-label={remark}
              placeholder={remark}
              value={text}
              onInput={(e) => setText(e.currentTarget.value)}
            />
            {/* Other buttons make it another element, which the guard on clicks notices. */}
            <div key={verdicts.join()} class="row" data-aimed={send.busy ? undefined : ""}>
              {verdicts.map((verdict) => (
                <Button
                  key={verdict}
                  {...verdict === "approve" && { kind: "primary", icon: Check }}
                  disabled={send.busy}
                  onClick={() => send.run(verdict)}
                >
                  {DECISIONS[verdict][0]}
                </Button>
              ))}
            </div>
          </div>
          {gone && <p>This call has been decided, or its run has moved on.</p>}
        </div>
      )}
    </div>
  );
}
