import { useState } from "preact/hooks";
import { Check, ChevronRight, CircleHelp, Hand, Wrench } from "lucide-preact";
import { url } from "../api.ts";
import { Button } from "../components/button.tsx";
import { Copyable } from "../components/copyable.tsx";
import { Icon } from "../components/icon.tsx";
import { ErrorNotice } from "../components/states.tsx";
import { useAction } from "../hooks.ts";
import { useSession } from "../session.tsx";
import { begin } from "./actions.ts";
import { duration } from "./figures.ts";
import type { Call, Run, Summary } from "./shapes.ts";
import { StatusBadge } from "./status.tsx";
import "./call.css";

/** Characters that are invisible or turn the text around are spelled out. */
function spelled(value: unknown, indent?: number): string {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, indent);
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/\p{Cf}/gu, (found) => found.split("").map(escape).join(""));
}

function Facts({ call, variables = {} }: { call: Call; variables?: Summary["variables"] }) {
  return (
    <dl class="call-facts">
      <dt>Arguments</dt>
      <dd>
        <Copyable text={spelled(call.arguments, 2)} label="the arguments" />
      </dd>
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
      {call.decisions.map(({ decision, by, at }, index) => (
        <dd key={index}>
          {by}, <time dateTime={at}>{new Date(at).toLocaleString()}</time>: {decision}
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

interface DecisionProps {
  run: Run;
  call: Call;
  variables?: Summary["variables"];
  /** Also after a refusal, since somebody else may have decided first. */
  onDecided: () => Promise<void>;
}

export function Decision({ run, call, variables, onDecided }: DecisionProps) {
  const unknown = call.status === "unknown", [text, setText] = useState("");
  const { role } = useSession(), mayDecide = !call.needs_approver || ["approver", "admin"].includes(role);
  const decide = useAction((decision: string) => {
    const remark = text.trim() && { [unknown ? "result" : "reason"]: text };
    return begin(url`v1/runs/${run.id}/decisions`, { call: call.id, decision, ...remark }).finally(onDecided);
  });
  // The second half of a double click may land on the next call's button.
  const on = (decision: string) => ({
    disabled: decide.busy,
    onClick: (event: MouseEvent) => event.detail < 2 && decide.run(decision),
  });
  const title = unknown ? "has an unknown outcome" : "needs approval";
  const remark = unknown ? "What the system shows (optional)" : "Reason, if you deny (optional)";
  return (
    <div class="decision card" role="group" aria-label={`${call.name} ${title}`}>
      <p class="decision-head">
        <Icon of={unknown ? CircleHelp : Hand} />
        <span>
          <strong class="mono">{call.name}</strong> {title}
        </span>
      </p>
      {call.needs_approver && <p class="muted">An approver or an admin must decide.</p>}
      {unknown && (
        <p class="muted">
          It may have taken effect. Look up the operation id in the target system before you decide.
        </p>
      )}
      <Facts call={{ ...call, result: null }} variables={variables} />
      <ErrorNotice error={decide.error} />
      {mayDecide && (
        <div class="row">
          <input
            aria-label={remark}
            placeholder={remark}
            value={text}
            onInput={(e) => setText(e.currentTarget.value)}
          />
          {unknown
            ? (
              <div class="row">
                <Button {...on("succeeded")}>It succeeded</Button>
                <Button {...on("failed")}>It failed</Button>
                {!run.ended_at && <Button {...on("retry")}>Run it again</Button>}
              </div>
            )
            : (
              <div class="row">
                <Button {...on("deny")}>Deny</Button>
                <Button kind="primary" icon={Check} {...on("approve")}>Approve</Button>
              </div>
            )}
        </div>
      )}
    </div>
  );
}
