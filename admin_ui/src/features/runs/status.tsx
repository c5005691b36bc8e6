import {
  Ban,
  Check,
  CircleAlert,
  CircleHelp,
  Clock,
  Hand,
  LoaderCircle,
  type LucideIcon,
  TriangleAlert,
} from "lucide-preact";
import { Badge, type Tone } from "../../components/badge.tsx";
import { words } from "../../lib/format.ts";
import type { Call, Run } from "./types.ts";

const LOOKS: Record<Run["status"] | Call["status"], [Tone, LucideIcon]> = {
  running: ["accent", LoaderCircle],
  waiting: ["warning", Hand],
  completed: ["success", Check],
  succeeded: ["success", Check],
  incomplete: ["warning", TriangleAlert],
  failed: ["danger", CircleAlert],
  unknown: ["warning", CircleHelp],
  pending: ["neutral", Clock],
  cancelled: ["neutral", Ban],
  denied: ["neutral", Ban],
  skipped: ["neutral", Ban],
};

export function StatusBadge({ status }: { status: keyof typeof LOOKS }) {
  const [tone, icon] = LOOKS[status];
  return <Badge tone={tone} icon={icon}>{words(status)}</Badge>;
}
