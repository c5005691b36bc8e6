import type { Route } from "../../lib/router.ts";
import { Editor } from "./editor/editor.tsx";
import { PresetList } from "./list.tsx";

export function PresetsPage({ path: [id], query }: Route) {
  return id
    ? <Editor key={id} id={id} view={query.get("view") ?? "form"} />
    : <PresetList search={query.get("search") ?? ""} />;
}
