/** The browser's storage, which can be full or switched off. What it refuses stays in memory until a reload. */

import { useEffect, useReducer } from "preact/hooks";

class Store extends EventTarget {
  #inMemory = new Map<string, string>();

  /** `area` is a function because even naming a storage throws when it is switched off. */
  constructor(private area: () => Storage) {
    super();
  }

  get(key: string): string | null {
    return this.#inMemory.get(key) ?? this.#attempt((area) => area.getItem(key)) ?? null;
  }

  /** False if the text is only in memory. */
  set(key: string, text: string): boolean {
    const stored = this.#attempt((area) => (area.setItem(key, text), true)) ?? false;
    if (stored) this.#inMemory.delete(key);
    else this.#inMemory.set(key, text);
    this.dispatchEvent(new Event("change"));
    return stored;
  }

  remove(key: string): void {
    this.#attempt((area) => area.removeItem(key));
    this.#inMemory.delete(key);
    this.dispatchEvent(new Event("change"));
  }

  keys(prefix: string): string[] {
    const all = new Set([...this.#attempt(Object.keys) ?? [], ...this.#inMemory.keys()]);
    return [...all].filter((key) => key.startsWith(prefix));
  }

  isOnlyInMemory(key: string): boolean {
    return this.#inMemory.has(key);
  }

  #attempt<T>(use: (area: Storage) => T): T | undefined {
    try {
      return use(this.area());
    } catch {
      return undefined;
    }
  }
}

/** All tabs share it, and it outlasts signing out. A person's text needs their key's name in its key. */
export const browserStore = new Store(() => localStorage);

/** Each tab has its own, and signing out erases it. */
export const tabStore = new Store(() => sessionStorage);

/** The text at `key`. The component is drawn again when this tab or another changes it. */
export function useStored(store: Store, key: string): string | null {
  const [, follow] = useReducer<string | null, Event>(() => store.get(key), store.get(key));
  useEffect(() => {
    const listening = new AbortController();
    store.addEventListener("change", follow, listening);
    addEventListener("storage", follow, listening);
    return () => listening.abort();
  }, [store, key]);
  return store.get(key);
}

/** Has the browser ask before the page is left, while unsaved work under `prefix` is only in memory. */
export function warnBeforeLosing(prefix: string, isWork = (_text: string | null) => true): void {
  addEventListener("beforeunload", (event) => {
    const atRisk = browserStore.keys(prefix).filter((key) => browserStore.isOnlyInMemory(key));
    if (atRisk.some((key) => isWork(browserStore.get(key)))) event.preventDefault();
  });
}
