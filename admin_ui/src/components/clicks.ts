/** Keeps a click from acting on something that the person didn't aim at. */

import { toast } from "./toast.tsx";
import "./clicks.css";

const DOUBLE_CLICK_MS = 500;
const AT_REST_PX = 24;
const CONTROLS = "button, a[href], summary, input[type=checkbox]";

const closest = (event: Event, selector: string) =>
  event.target instanceof Element ? event.target.closest(selector) : null;

/**
 * A double click counts once, whatever the first click put under the pointer: for a moment, an invisible
 * cover lies on that spot. A control that is meant to be clicked in quick succession has `data-repeats`.
 */
function ignoreSecondClicks(): void {
  const root = document.documentElement;
  let timer: ReturnType<typeof setTimeout>;
  addEventListener("click", (event) => {
    if (!event.detail || !closest(event, CONTROLS) || closest(event, "[data-repeats]")) return;
    root.style.setProperty("--click-x", `${event.clientX}px`);
    root.style.setProperty("--click-y", `${event.clientY}px`);
    root.classList.add("just-clicked");
    clearTimeout(timer);
    timer = setTimeout(() => root.classList.remove("just-clicked"), DOUBLE_CLICK_MS);
  }, true);
  // A press on the cover must not take the focus or select text.
  addEventListener("mousedown", (event) => {
    const onCover = event.target === document.body || event.target instanceof HTMLDialogElement;
    if (onCover && root.classList.contains("just-clicked")) event.preventDefault();
  }, true);
  addEventListener("keydown", (event) => {
    const held = event.repeat && event.key === "Enter";
    if (held && closest(event, CONTROLS) && !closest(event, "[data-repeats]")) event.preventDefault();
  }, true);
}

/** If one element with `data-guarded` takes the place of another under a resting pointer, a click is refused. */
function refuseSwappedTargets(): void {
  let aim: { element: Element; x: number; y: number } | null = null;
  const track = (event: PointerEvent) => {
    const element = closest(event, "[data-guarded]"), { clientX: x, clientY: y } = event;
    const moved = !aim || Math.hypot(x - aim.x, y - aim.y) > AT_REST_PX || event.pointerType === "touch";
    if (moved || element === aim?.element) aim = element && { element, x, y };
  };
  addEventListener("pointermove", track, true);
  addEventListener("pointerover", track, true);
  addEventListener("wheel", () => aim = null, { capture: true, passive: true });
  addEventListener("click", (event) => {
    const element = closest(event, "[data-guarded]");
    if (event.detail && element && aim && aim.element !== element) {
      event.stopPropagation();
      toast(
        "Nothing was done, as something else has moved under the pointer. Check it, then click again.",
        "danger",
      );
    }
    aim = null;
  }, true);
}

export function guardClicks(): void {
  ignoreSecondClicks();
  refuseSwappedTargets();
}
