import { parse, stringify, type ScalarTag, type Tags } from 'yaml';
import type { Json } from '../api/types';

// As kubectl reads YAML: 0644 is octal and yes is true, but dates and 1:30 are text. So is the key <<,
// which would otherwise not survive being written and read.
const dialect = {
  version: '1.1' as const,
  customTags: (tags: Tags) =>
    (tags as ScalarTag[]).filter(({ tag, format }) => !/:(timestamp|merge)$/.test(tag) && format !== 'TIME'),
};

export const toYaml = (value: unknown) =>
  stringify(value, { ...dialect, lineWidth: 0, indentSeq: false, aliasDuplicateObjects: false });

export const fromYaml = (text: string): Json => parse(text, { ...dialect, logLevel: 'error' });
