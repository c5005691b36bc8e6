import { toast } from "../../components/toast.tsx";
import { api, request, url } from "../../lib/api.ts";
import type { Run } from "./types.ts";

/** Sets a run going, and returns once the server has taken it. The run goes on without this connection. */
export async function begin(path: string, body: object = {}): Promise<void> {
  const response = await request("POST", path, { body: { ...body, stream: true } });
  await response.body?.cancel();
}

/** What is on the Playground's screen now, which may be newer than a run. */
export interface TrialSettings {
  draft?: string;
  variables: Record<string, string>;
}

export function retry(run: string, trial?: TrialSettings): Promise<void> {
  return trial ? begin(url`admin/api/runs/${run}/retry`, trial) : begin(url`v1/runs/${run}/retry`);
}

export async function cancel(run: string): Promise<void> {
  const { status } = await api.post<Run>(url`v1/runs/${run}/cancel`);
  if (status !== "cancelled") {
    toast(`The run was not cancelled. It had already ended as ${status}.`, "danger");
  }
}
