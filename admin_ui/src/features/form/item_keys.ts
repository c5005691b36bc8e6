/** Tells which item of a list is which, so that an open card stays with its item when others come and go. */

import { useRef } from "preact/hooks";

interface Seen {
  key: number;
  content: string;
  name?: string;
}

/** Each item's key, and the one that the next new item will get. `generation` is the draft's. */
export function useItemKeys(
  items: unknown[],
  nameOf: (item: unknown) => string | undefined,
  generation: number,
): [number[], number] {
  const last = useRef({ seen: [] as Seen[], generation, next: 0 }).current;
  const now = items.map((item) => ({ content: JSON.stringify(item), name: nameOf(item) }));
  const left = new Set(last.seen), found: (Seen | undefined)[] = [];
  const match = (same: (old: Seen, index: number) => boolean) =>
    now.forEach((_, index) => {
      found[index] ??= [...left].find((old) => same(old, index));
      left.delete(found[index]!);
    });
  const inPlace = (old: Seen, index: number) => now.length === last.seen.length && old === last.seen[index];

  match((old, index) => inPlace(old, index) && old.content === now[index].content);
  match((old, index) => old.content === now[index].content);
  // Only the form's own edits are known to leave an item where it was.
  if (generation === last.generation) match(inPlace);
  match((old, index) => !!old.name && old.name === now[index].name);

  last.seen = now.map((item, index) => ({ ...item, key: found[index]?.key ?? last.next++ }));
  last.generation = generation;
  return [last.seen.map(({ key }) => key), last.next];
}
