import { parse, stringify, type ScalarTag, type Tags } from 'yaml';
import type { Json } from '../api/types';

/** The spellings of an integer that Go reads and YAML 1.1 lacks. */
const goInteger: ScalarTag = {
  tag: 'tag:yaml.org,2002:int',
  default: true,
  test: /^[-+]?0([oO][0-7]+|X[\da-fA-F]+|B[01]+)$/,
  resolve: (text) => (text.startsWith('-') ? -Number(text.slice(1)) : Number(text.replace('+', ''))),
};

/** What kubectl takes for a line break or refuses, and what an editor would change or hide. */
const unprintable = /[^\P{Cc}\t\n]|[\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]/gu;
const goNumber = /^[-+]?(0[box][-+]?[\da-f]+|(\.\d+|\d+\.?\d*)(e[-+]?\d+)?)$/i;

/** Whether the library would write a string such that it, or kubectl, reads back something else. */
const isFragile = (text: string) =>
  text.search(unprintable) >= 0 ||
  (text.includes('\n') && /^\n*([ \t]|$)|\n[ \t]+\n*$/.test(text)) ||
  goNumber.test(text.replaceAll('_', '')) ||
  text === '<<';

const quoted = (text: string) =>
  JSON.stringify(text).replace(unprintable, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

const exact = (tag: ScalarTag): ScalarTag => ({
  ...tag,
  stringify: (item, ...rest) => (isFragile(String(item.value)) ? quoted(String(item.value)) : tag.stringify!(item, ...rest)),
});

// As kubectl reads YAML: 0644 is octal and yes is true, but dates and 1:30 are text. So is the key <<,
// which would otherwise not survive being written and read.
const dialect = {
  version: '1.1' as const,
  customTags: (tags: Tags) =>
    [...(tags as ScalarTag[]), goInteger]
      .filter(({ tag, format }) => !/:(timestamp|merge)$/.test(tag) && format !== 'TIME')
      .map((tag) => (tag.tag.endsWith(':str') ? exact(tag) : tag)),
};

export const toYaml = (value: unknown) =>
  stringify(value, { ...dialect, lineWidth: 0, indentSeq: false, aliasDuplicateObjects: false, doubleQuotedAsJSON: true });

export const fromYaml = (text: string): Json => parse(text, { ...dialect, logLevel: 'error' });
