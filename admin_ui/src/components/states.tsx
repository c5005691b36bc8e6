import { type ComponentChildren, toChildArray } from "preact";
import { CircleAlert, CircleCheck, Info, LoaderCircle, type LucideIcon, TriangleAlert } from "lucide-preact";
import { messageOf } from "../lib/api.ts";
import type { Tone } from "./badge.tsx";
import { Button } from "./button.tsx";
import { Icon } from "./icon.tsx";
import { Prose } from "./prose.tsx";

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  action?: ComponentChildren;
  children?: ComponentChildren;
}

export function Empty({ icon, title, action, children }: EmptyProps) {
  return (
    <div class="state">
      <span class="state-icon">
        <Icon of={icon} size={22} />
      </span>
      <h2>{title}</h2>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

/** It fades in late, so that a quick answer shows no flicker. */
export function Loading({ label = "Loading…" }: { label?: string }) {
  return (
    <div class="state loading" role="status">
      <Icon of={LoaderCircle} size={22} />
      {label}
    </div>
  );
}

export function Failure({ error, retry }: { error: unknown; retry?: () => void }) {
  return (
    <div role="alert">
      <Empty
        icon={CircleAlert}
        title="This could not be loaded"
        action={retry && <Button onClick={retry}>Try again</Button>}
      >
        <Prose text={messageOf(error)} />
      </Empty>
    </div>
  );
}

/** Stands in for data that isn't there: a spinner, or the error with a button to load it again. */
export function Pending({ error, reload }: { error?: unknown; reload: () => void }) {
  return error ? <Failure error={error} retry={reload} /> : <Loading />;
}

const ICONS = {
  neutral: Info,
  accent: Info,
  success: CircleCheck,
  warning: TriangleAlert,
  danger: CircleAlert,
};

interface NoticeProps {
  tone?: Tone;
  icon?: LucideIcon;
  action?: ComponentChildren;
  children: ComponentChildren;
}

/** A message in the flow of a page or a dialog. */
export function Notice({ tone = "neutral", icon, action, children }: NoticeProps) {
  return (
    <div class={`notice tone-${tone}`} role={tone === "danger" ? "alert" : "status"}>
      <Icon of={icon ?? ICONS[tone]} />
      <div class="notice-text">
        {toChildArray(children).map((child, index) =>
          typeof child === "string" ? <Prose key={index} text={child} /> : child
        )}
      </div>
      {action}
    </div>
  );
}

/** Shows nothing without an error. */
export function ErrorNotice({ error }: { error: unknown }) {
  return error ? <Notice tone="danger">{messageOf(error)}</Notice> : null;
}
