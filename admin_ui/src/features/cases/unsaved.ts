/** The unsaved text of a test file, kept like a draft: for each key name, and shared by all tabs. */

import { ROOT } from "../../lib/api.ts";
import { useSession } from "../../lib/session.ts";
import { browserStore, useStored, warnBeforeLosing } from "../../lib/storage.ts";
import type { FileVersion } from "../drafts/types.ts";

const PREFIX = `presetd cases ${ROOT} `;

export function useUnsavedCases(id: string) {
  const key = `${PREFIX}${encodeURIComponent(useSession().name)} ${id}`, discardedKey = `discarded ${key}`;
  const read = (): FileVersion | null => JSON.parse(browserStore.get(key) ?? "null");
  const discarded = useStored(browserStore, discardedKey), text = useStored(browserStore, key);
  return {
    /** Reads the storage each time, so that it is still right after a slow request. */
    read,
    onlyInMemory: browserStore.isOnlyInMemory(key),
    write: (file: FileVersion | null) =>
      file ? browserStore.set(key, JSON.stringify(file)) : browserStore.remove(key),
    discard() {
      browserStore.remove(key);
      if (text) browserStore.set(discardedKey, text);
    },
    undoDiscard: discarded && !text
      ? () => (browserStore.remove(discardedKey), browserStore.set(key, discarded))
      : undefined,
  };
}

warnBeforeLosing(PREFIX);
