import type { ReactNode } from 'react';
import type { Tone, WordTone } from '../lib/format';

export function Status({ tone, children }: { tone: Tone | WordTone; children: ReactNode }) {
  return <span className={`status ${tone}`}>{children}</span>;
}
