import type { ComponentChildren } from "preact";
import { Notice } from "../../components/states.tsx";
import type { Timeline } from "./types.ts";

/** Why a run failed, and why it has no Retry, if that is so. */
export function RunError({ timeline, action }: { timeline: Timeline; action?: ComponentChildren }) {
  const { run, retryable, retried_by } = timeline;
  const overtaken = run.status === "failed" && !retryable && !retried_by;
  return run.error && (
    <Notice tone="danger" action={action}>
      {run.error.message}
      {overtaken && <p>A later message or command has changed the chat, so this run can't be retried.</p>}
    </Notice>
  );
}
