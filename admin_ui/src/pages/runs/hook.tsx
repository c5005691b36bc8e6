/** What a handler's hook decided, as a step of the timeline. */

import { Webhook } from "lucide-preact";
import { Badge } from "../../components/badge.tsx";
import type { Hook } from "../../features/runs/types.ts";
import { duration, joined } from "../../lib/format.ts";

const VERDICTS = {
  pass: ["Passed", undefined],
  replace: ["Replaced", "warning"],
  amend: ["Amended", "warning"],
  continue: ["Asked for another round", "warning"],
  approval: ["Asked for approval", "warning"],
  approver: ["Asked for an approver", "warning"],
  deny: ["Denied", "danger"],
  stop: ["Stopped the run", "danger"],
  error: ["Failed", "danger"],
} as const;

export function describeHook(
  { handler, hook, subject, verdict, text, replaced, tool_choice, seconds }: Hook,
) {
  const [label, tone] = VERDICTS[verdict];
  return {
    icon: Webhook,
    title: handler,
    figures: joined(
      hook,
      subject,
      tool_choice && `tool choice ${tool_choice}`,
      seconds > 0 && duration(seconds),
    ),
    action: <Badge tone={tone}>{verdict === "pass" && /^(command|on_end)$/.test(hook) ? "Ran" : label}
    </Badge>,
    body: (text || replaced) && (
      <>
        {replaced && <p class="muted">Before: {replaced}</p>}
        <p>{replaced && "After: "}{text}</p>
      </>
    ),
  };
}
