import "./presets.css";
import type { Route } from "../router.ts";
import { Editor } from "./editor.tsx";
import { PresetList } from "./list.tsx";

export function PresetsPage({ path: [id], query }: Route) {
  return id
    ? <Editor key={id} id={id} view={query.get("view") ?? "form"} />
    : <PresetList search={query.get("search") ?? ""} />;
}
