import { defaultKeymap, history, historyKeymap } from '@codemirror/commands';
import { yaml } from '@codemirror/lang-yaml';
import { foldGutter, HighlightStyle, indentUnit, syntaxHighlighting } from '@codemirror/language';
import { unifiedMergeView } from '@codemirror/merge';
import { searchKeymap } from '@codemirror/search';
import { EditorState, Transaction } from '@codemirror/state';
import { EditorView, keymap, lineNumbers } from '@codemirror/view';
import { tags } from '@lezer/highlight';
import { useEffectEvent, useLayoutEffect, useRef } from 'react';
import { styleNonce } from '../../api/session';

const colours = HighlightStyle.define([
  { tag: tags.propertyName, color: 'var(--accent-text)' },
  { tag: tags.string, color: 'var(--good-text)' },
  { tag: [tags.comment, tags.punctuation, tags.meta], color: 'var(--muted)' },
]);

interface Props {
  label: string;
  text: string;
  /** Makes the text editable. */
  onChange?: (text: string) => void;
  /** Shows the text as a diff against this. */
  original?: string;
}

export function Editor({ label, text, onChange, original }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent((text: string) => onChange?.(text));
  const editable = !!onChange;

  useLayoutEffect(() => {
    const editor = new EditorView({
      parent: parent.current!,
      doc: text,
      extensions: [
        EditorView.cspNonce.of(styleNonce),
        EditorView.contentAttributes.of({ 'aria-label': label, tabindex: '0' }),
        EditorView.lineWrapping,
        EditorView.updateListener.of(({ docChanged, state }) => docChanged && changed(state.doc.toString())),
        EditorState.readOnly.of(!editable),
        keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
        history(),
        lineNumbers(),
        yaml(),
        indentUnit.of('  '),
        syntaxHighlighting(colours),
        original === undefined
          ? foldGutter()
          : unifiedMergeView({ original, mergeControls: false, collapseUnchanged: { margin: 3 } }),
      ],
    });
    view.current = editor;
    if (editable) editor.focus();
    return () => editor.destroy();
  }, [label, editable, original, original && text]);

  // Text from outside replaces only what differs, so that the reader keeps their place. A later
  // effect could undo a key that was pressed in between.
  useLayoutEffect(() => {
    const old = view.current!.state.doc.toString();
    if (old === text) return;
    let [from, tail] = [0, 0];
    while (old[from] === text[from]) from++;
    while (tail < Math.min(old.length, text.length) - from && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
    const changes = { from, to: old.length - tail, insert: text.slice(from, text.length - tail) };
    view.current!.dispatch({ changes, annotations: Transaction.addToHistory.of(false) });
  }, [text]);

  return <div className="editor" ref={parent} />;
}
