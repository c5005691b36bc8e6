import { useLayoutEffect, useRef } from "preact/hooks";

const NEAR_THE_END_PX = 60;

/** Follows the end of the messages, unless the reader has scrolled away from it. */
export function useFollowing() {
  const element = useRef<HTMLDivElement>(null), following = useRef(true);
  useLayoutEffect(() => {
    const box = element.current!;
    const observer = new ResizeObserver(() => following.current && box.scrollTo({ top: box.scrollHeight }));
    for (const part of [box, box.firstElementChild!]) observer.observe(part);
    let top = 0;
    box.onscroll = () => {
      const near = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_THE_END_PX;
      following.current = near || (following.current && box.scrollTop >= top);
      top = box.scrollTop;
    };
    // What a reader unfolds stays where it is.
    box.onclick = ({ target }) => void (following.current &&= !(target as Element).closest("summary"));
    return () => observer.disconnect();
  }, []);
  return { element, follow: () => following.current = true };
}
