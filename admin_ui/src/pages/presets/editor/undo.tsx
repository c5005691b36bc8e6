/** Undo and Redo. The buttons, the keys and the browser's menu all move through the draft's one history. */

import { useEffect } from "preact/hooks";
import { Redo2, Undo2 } from "lucide-preact";
import { IconButton } from "../../../components/button.tsx";
import type { Draft } from "../../../features/drafts/draft.ts";

const TEXT_FIELD = "input:not([type=checkbox]), textarea, [contenteditable]";
const IN_THE_DRAFT = ".form :not([data-unsent]), .yaml .cm-content";

/** Text that is not in the draft, such as a chat message, keeps the browser's own undo. */
function isForDraft({ target }: Event): boolean {
  const element = target as Element, field = element.closest(TEXT_FIELD);
  return !element.closest("dialog") && (!field || field.matches(IN_THE_DRAFT));
}

export function UndoButtons({ draft }: { draft: Draft }) {
  useEffect(() => {
    const listening = new AbortController(), options = { signal: listening.signal, capture: true };
    const go = (event: Event, back: boolean) => {
      if (!isForDraft(event)) return;
      event.preventDefault();
      if (back) draft.undo();
      else draft.redo();
    };
    addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
      const key = event.key.toLowerCase();
      if (key === "z" || (key === "y" && event.ctrlKey)) go(event, key === "z" && !event.shiftKey);
    }, options);
    addEventListener("beforeinput", (event) => {
      if (!event.inputType.startsWith("history")) return;
      if (event.target === document.activeElement) go(event, event.inputType === "historyUndo");
      // When a field has nothing left to undo, the browser goes on to one that was typed in earlier.
      else if (isForDraft(event)) event.preventDefault();
    }, options);
    return () => listening.abort();
  }, [draft]);
  return (
    <>
      <IconButton
        small
        icon={Undo2}
        label="Undo"
        data-repeats
        disabled={!draft.canUndo}
        onClick={() => draft.undo()}
      />
      <IconButton
        small
        icon={Redo2}
        label="Redo"
        data-repeats
        disabled={!draft.canRedo}
        onClick={() => draft.redo()}
      />
    </>
  );
}
