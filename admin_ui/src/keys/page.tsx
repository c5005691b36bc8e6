import { useState } from "preact/hooks";
import { KeyRound, Plus } from "lucide-preact";
import { api, url } from "../api.ts";
import { Badge } from "../components/badge.tsx";
import { Button } from "../components/button.tsx";
import { Dialog } from "../components/dialog.tsx";
import { Empty, ErrorNotice, Failure, Loading, Notice } from "../components/states.tsx";
import { toast } from "../components/toast.tsx";
import { ago, count, words } from "../format.ts";
import { useAction, useLoad, useTitle } from "../hooks.ts";
import type { Route } from "../router.ts";
import { joined } from "../runs/figures.ts";
import { CreateDialog } from "./create.tsx";
import "./keys.css";

interface Key {
  id: string;
  name: string;
  role: string;
  presets: string[] | null;
  rpm: number | null;
  daily_tokens: number | null;
  created_at: string;
  revoked_at: string | null;
  own: boolean;
}

export function KeysPage(_: Route) {
  useTitle("Keys");
  const { data, error, reload } = useLoad(
    () => api.get<{ data: Key[]; roles: string[]; in_use: Record<string, string> }>("admin/api/keys"),
    [],
  );
  const [creating, setCreating] = useState(false), [revoking, setRevoking] = useState<Key>();
  const keys = data?.data.toSorted((a, b) => Number(!!a.revoked_at) - Number(!!b.revoked_at));
  return (
    <div class="page">
      <div class="page-head">
        <h1>Keys</h1>
        {data && <Button kind="primary" icon={Plus} onClick={() => setCreating(true)}>New key</Button>}
      </div>
      {error
        ? <Failure error={error} retry={reload} />
        : !keys
        ? <Loading />
        : keys.length
        ? (
          <ul class="card rows" aria-label="Keys">
            {keys.map((key) => <Row key={key.id} of={key} onRevoke={() => setRevoking(key)} />)}
          </ul>
        )
        : (
          <Empty icon={KeyRound} title="No keys yet">
            Give each app and each person a key of their own.
          </Empty>
        )}
      {data && creating && (
        <CreateDialog
          roles={data.roles}
          inUse={data.in_use}
          reload={reload}
          onClose={() => setCreating(false)}
        />
      )}
      {revoking && <RevokeDialog of={revoking} onRevoked={reload} onClose={() => setRevoking(undefined)} />}
    </div>
  );
}

function Facts({ of: key }: { of: Key }) {
  const when = key.revoked_at
    ? `revoked ${ago(new Date(key.revoked_at))}`
    : `created ${ago(new Date(key.created_at))}`;
  return (
    <div class="grow">
      <div class="row">
        <strong class={key.revoked_at ? "muted" : ""}>{key.name}</strong>
        <Badge tone={key.revoked_at ? "neutral" : "accent"}>{words(key.role)}</Badge>
        {key.own && <Badge>Yours</Badge>}
      </div>
      <p class="hint">
        {joined(
          key.presets?.join(", ") ?? "All presets",
          key.rpm !== null && `${count(key.rpm, "request")} a minute`,
          key.daily_tokens !== null && `${count(key.daily_tokens, "token")} a day`,
          when,
        )}
      </p>
      <p class="hint truncate">{key.id}</p>
    </div>
  );
}

function Row({ of: key, onRevoke }: { of: Key; onRevoke: () => void }) {
  return (
    <li class="key">
      <Facts of={key} />
      {key.revoked_at
        ? <Badge>Revoked</Badge>
        : <Button small aria-label={`Revoke ${key.name}`} onClick={onRevoke}>Revoke</Button>}
    </li>
  );
}

function RevokeDialog(
  { of: key, onRevoked, onClose }: { of: Key; onRevoked: () => void; onClose: () => void },
) {
  const revoke = useAction(async () => {
    await api.delete(url`admin/api/keys/${key.id}`);
    toast(`Revoked the ${key.role} key of ${key.name}.`);
    onClose();
    onRevoked();
  });
  const actions = (
    <>
      <Button autofocus onClick={onClose}>Cancel</Button>
      <Button kind="danger" busy={revoke.busy} onClick={() => revoke.run()}>Revoke key</Button>
    </>
  );
  return (
    <Dialog title={`Revoke the ${key.role} key of ${key.name}?`} onClose={onClose} actions={actions}>
      <Facts of={key} />
      <p>
        This key stops working at once, and for good. Its conversations stay, and any other key of the same
        name reaches them.
      </p>
      {key.own && <Notice tone="warning">You are signed in with this key, so you will be signed out.</Notice>}
      <ErrorNotice error={revoke.error} />
    </Dialog>
  );
}
