import "./styles/tokens.css";
import "./styles/base.css";
import "./styles/components.css";
import "./styles/frame.css";
import "./styles/lists.css";
import { render } from "preact";
import { App } from "./app/app.tsx";
import { guardClicks } from "./components/clicks.ts";

guardClicks();
render(<App />, document.body.appendChild(document.createElement("div")));
