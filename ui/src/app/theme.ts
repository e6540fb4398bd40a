const root = document.documentElement;

export function applyTheme() {
  root.style.colorScheme = localStorage.getItem('theme') ?? '';
}

/** Switches between light and dark. Switching to what the system has means following the system again. */
export function toggleTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  if (root.style.colorScheme && root.style.colorScheme !== system) localStorage.removeItem('theme');
  else localStorage.setItem('theme', system === 'dark' ? 'light' : 'dark');
  applyTheme();
}
