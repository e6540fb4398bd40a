/** A URL of this dashboard with one parameter set, or without it if there is no value. */
export function withParameter(href: string, name: string, value: string | undefined): string {
  const url = new URL(href, location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url.pathname + url.search + url.hash;
}

/** Keeps a parameter in the address from now on. The router announces each step within the page by these events. */
export function keepInAddress(name: string, value: string) {
  const restore = () => {
    if (new URLSearchParams(location.search).has(name)) return;
    history.replaceState(history.state, '', withParameter(location.href, name, value));
  };
  ['pushState', 'replaceState'].forEach((step) => addEventListener(step, restore));
  restore();
}
