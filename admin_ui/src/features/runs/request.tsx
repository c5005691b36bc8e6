import { useState } from "preact/hooks";
import { Copyable } from "../../components/copyable.tsx";
import { Dialog } from "../../components/dialog.tsx";
import { Field } from "../../components/field.tsx";
import { Pending } from "../../components/states.tsx";
import { api, url } from "../../lib/api.ts";
import { useLoad } from "../../lib/hooks.ts";
import type { Timeline } from "./types.ts";

interface Props {
  timeline: Timeline;
  /** By default, the last. */
  round?: number;
  onClose: () => void;
}

export function roundsOf({ steps }: Timeline): number[] {
  return steps.flatMap((step) => step.type === "generation" ? [step.round] : []);
}

export function RequestDialog({ timeline, round: first, onClose }: Props) {
  const rounds = roundsOf(timeline), id = timeline.run.id;
  const [round, setRound] = useState(first ?? rounds.length);
  const sent = useLoad(() => api.get<{ body: unknown }>(url`admin/api/runs/${id}/requests/${round}`), [
    id,
    round,
  ]);
  return (
    <Dialog wide title="The request that the model got" onClose={onClose}>
      {rounds.length > 1 && (
        <Field label="Round">
          <select value={round} onChange={(event) => setRound(Number(event.currentTarget.value))}>
            {rounds.map((number) => <option key={number} value={number}>{number} of {rounds.length}</option>)}
          </select>
        </Field>
      )}
      {sent.data
        ? <Copyable text={JSON.stringify(sent.data.body, null, 2)} label="the request" />
        : <Pending error={sent.error} reload={sent.reload} />}
    </Dialog>
  );
}
