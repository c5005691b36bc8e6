import { ArrowLeft } from "lucide-preact";
import { Icon } from "../../components/icon.tsx";
import { lastSeen } from "../../lib/router.ts";

/** Leads to the list of runs, with the filters and the page that it last had. */
export function BackToRuns() {
  return (
    <a class="run-back" href={lastSeen("runs")}>
      <Icon of={ArrowLeft} size={14} />Runs
    </a>
  );
}
