/** What an approver reads before deciding: the message's files, and the conversation so far. */

import { useState } from "preact/hooks";
import { Paperclip } from "lucide-preact";
import { Icon } from "../../components/icon.tsx";
import { ErrorNotice, Loading } from "../../components/states.tsx";
import { Attached } from "../../features/runs/attached.tsx";
import { CallCard } from "../../features/runs/call.tsx";
import type { Attachment, Call, Summary } from "../../features/runs/types.ts";
import { api, ROOT, url } from "../../lib/api.ts";
import { count } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";

export function RunContext({ summary: { run, attachments } }: { summary: Summary }) {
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
        {open && <Messages run={run.id} />}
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

function Messages({ run }: { run: string }) {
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
