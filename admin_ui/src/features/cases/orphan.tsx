import { Button } from "../../components/button.tsx";
import { ErrorNotice, Notice } from "../../components/states.tsx";
import { api } from "../../lib/api.ts";
import { useAction, useLoad } from "../../lib/hooks.ts";
import { useSession } from "../../lib/session.ts";
import { type CaseFile, casesPath } from "./types.ts";

/** A preset that is deleted by hand may leave its test file behind. */
export function OrphanCases({ id }: { id: string }) {
  const { role, read_only } = useSession();
  const { data, reload } = useLoad(
    async () => role === "admin" ? await api.get<CaseFile>(casesPath(id)) : null,
    [id],
  );
  const removal = useAction(() => api.put(casesPath(id), { source: "", base: data!.base }).finally(reload));
  if (!data?.base) return null;
  return (
    <>
      <Notice
        tone="warning"
        action={!read_only && (
          <Button small busy={removal.busy} onClick={removal.run}>Delete the cases</Button>
        )}
      >
        {data.file} is still there, and <code>presetd check</code> fails on cases that have no preset.
      </Notice>
      <ErrorNotice error={removal.error} />
    </>
  );
}
