/** The calls that wait for a person, the longest wait first. */

import { useRef, useState } from "preact/hooks";
import { CheckCheck, Paperclip } from "lucide-preact";
import { api, ROOT, url } from "../api.ts";
import { Button } from "../components/button.tsx";
import { Icon } from "../components/icon.tsx";
import { Empty, ErrorNotice, Failure, Loading } from "../components/states.tsx";
import { count } from "../format.ts";
import { useLoad } from "../hooks.ts";
import { Attached } from "./attached.tsx";
import { awaitedCalls, CallCard, Decision, waitKey } from "./call.tsx";
import { Row } from "./row.tsx";
import type { Attachment, Call, Summary } from "./shapes.ts";
import "./waiting.css";

const REFRESH_MS = 4000;
const PAGE = 50;
const MAX_SHOWN = 200;

interface Card {
  key: string;
  summary: Summary;
  call: Call;
  gone?: boolean;
}

export function useWaiting(filter: Record<string, string> = {}) {
  // The limit is no input of the load, so that the cards and their remarks stay while more arrive.
  const limit = useRef(PAGE), search = String(new URLSearchParams(filter));
  const loaded = useLoad(
    () => api.get<{ data: Summary[]; total: number }>(`admin/api/waiting?${search}&limit=${limit.current}`),
    [search],
    REFRESH_MS,
  );
  return { ...loaded, limit: limit.current, showMore: () => (limit.current += PAGE, loaded.reload()) };
}

/** The cards in their old places, those that no longer wait included, and then the new ones. */
function keepPlaces(shown: Card[], fresh: Card[]): Card[] {
  const added = new Map(fresh.map((card) => [card.key, card]));
  const kept = shown.map((card) => added.get(card.key) ?? { ...card, gone: true });
  for (const { key } of kept) added.delete(key);
  return [...kept, ...added.values()];
}

/** No card moves while the pointer or the focus is among them. */
export function WaitingList({ waiting, onDecided }: {
  waiting: ReturnType<typeof useWaiting>;
  onDecided: () => Promise<void>;
}) {
  const { data: { data, total } = { data: [], total: 0 }, limit, showMore } = waiting;
  const element = useRef<HTMLDivElement>(null), shown = useRef<Card[]>([]);
  const fresh = data.flatMap((summary) =>
    awaitedCalls(summary).map((call) => ({ key: waitKey(call), summary, call }))
  );
  const inUse = element.current?.matches(":hover, :focus-within");
  shown.current = inUse && fresh.length ? keepPlaces(shown.current, fresh) : fresh;
  return (
    <div class="stack waiting-list" ref={element}>
      {shown.current.map(({ key, summary, call, gone }) => (
        <div key={key} class={`card run-waiting ${gone ? "gone" : ""}`}>
          <Row summary={summary} waiting />
          <Asked summary={summary} />
          <Decision {...{ summary, call, gone, onDecided }} />
        </div>
      ))}
      {total > limit && (
        <div class="row run-pager">
          <span class="muted">{count(total - limit, "more run")} waiting</span>
          {limit < MAX_SHOWN && <Button onClick={showMore}>Show more</Button>}
        </div>
      )}
    </div>
  );
}

/** All that an approver sees. */
export function WaitingPage() {
  const waiting = useWaiting(), { data, error, reload } = waiting;
  return (
    <div class="page">
      <div class="page-head">
        <h1>Waiting for a decision</h1>
      </div>
      {!data ? (error ? <Failure error={error} retry={reload} /> : <Loading />) : (
        <>
          {data.data.length
            ? <WaitingList waiting={waiting} onDecided={reload} />
            : (
              <Empty icon={CheckCheck} title="Nothing waits">
                A call that needs a decision appears here by itself.
              </Empty>
            )}
          <ErrorNotice error={error} />
        </>
      )}
    </div>
  );
}

/** The files of the run's message, and what was said before. */
function Asked({ summary: { run, attachments } }: { summary: Summary }) {
  const [open, setOpen] = useState(false);
  return (
    <div class="waiting-asked">
      {attachments.map((file, index) => (
        <a
          key={index}
          class="attached"
          download
          href={ROOT + url`admin/api/runs/${run.id}/attachments/${index}`}
        >
          <Icon of={Paperclip} size={13} />
          {file.name || file.media_type}
        </a>
      ))}
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary class="muted">Conversation so far</summary>
        {open && <Context run={run.id} />}
      </details>
    </div>
  );
}

interface Message {
  role: keyof typeof SPEAKERS | "tool";
  text: string;
  call?: Call;
  attachments?: Attachment[];
}

const SPEAKERS = { user: "User", assistant: "Assistant", note: "Note" };

function Context({ run }: { run: string }) {
  const { data, error } = useLoad(
    () => api.get<{ messages: Message[]; earlier: number }>(url`admin/api/runs/${run}/context`),
    [run],
  );
  if (!data) return error ? <ErrorNotice error={error} /> : <Loading />;
  return (
    <div class="waiting-context" role="group" aria-label="Conversation so far">
      {data.earlier > 0 && <p class="hint">Not shown: {count(data.earlier, "earlier message")}.</p>}
      {data.messages.map(({ role, text, call, attachments }, index) =>
        role === "tool" ? <CallCard key={index} call={call!} /> : (
          <p key={index}>
            <span class="hint">{SPEAKERS[role]}</span>
            {text}
            <Attached files={attachments} />
          </p>
        )
      )}
    </div>
  );
}
