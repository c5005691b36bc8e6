import { Button } from "../../components/button.tsx";
import { Dialog } from "../../components/dialog.tsx";
import { ErrorNotice, Notice } from "../../components/states.tsx";
import { toast } from "../../components/toast.tsx";
import { api, url } from "../../lib/api.ts";
import { useAction } from "../../lib/hooks.ts";
import { type Key, KeyFacts } from "./facts.tsx";

export function RevokeDialog(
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
      <KeyFacts of={key} />
      <p>
        This key stops working at once, and for good. Its conversations stay, and any other key of the same
        name reaches them.
      </p>
      {key.own && <Notice tone="warning">You are signed in with this key, so you will be signed out.</Notice>}
      <ErrorNotice error={revoke.error} />
    </Dialog>
  );
}
