import type { ReactNode } from 'react';
import type { Tone } from '../lib/format';

export function Status({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`status ${tone}`}>{children}</span>;
}
