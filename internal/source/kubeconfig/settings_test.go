package kubeconfig

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

const sampleSettings = `# Zürich first
contexts: ["prod-*", staging]
members:
  - match: prod-*
    labels:
      env: prod
      tier: 1
      pci: no
  - match: [staging]
    name: stage
scopes:
  prod: prod-*
`

func loadSettings(t *testing.T, content string) (*Settings, error) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return LoadSettings(path)
}

func TestSettingsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(sampleSettings, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		content, err := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		must(t, err)
		return string(content)
	}
	for name, content := range map[string]string{
		"clean": sampleSettings, "Notepad": windows, "UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"old Mac": strings.ReplaceAll(sampleSettings, "\n", "\r"), "no last newline": strings.TrimSpace(sampleSettings),
		"markers": "---\n" + sampleSettings + "---\n", "trailing spaces": strings.ReplaceAll(sampleSettings, "\n", "  \n"),
	} {
		got, err := loadSettings(t, content)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := &Settings{Path: got.Path, Contexts: Globs{"prod-*", "staging"}, Scopes: map[string]Globs{"prod": {"prod-*"}}, Members: []MemberSettings{
			{Match: Globs{"prod-*"}, Labels: map[string]string{"env": "prod", "tier": "1", "pci": "no"}}, {Match: Globs{"staging"}, Name: "stage"},
		}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	for content, cause := range map[string]string{
		"contexts: [a]\ncontext: [b]":                  `line 2: unknown key "context"`,
		"members:\n- match: a\n  label: {a: b}":        `line 3: unknown key "label"`,
		"contexts: [a]\ncontexts: [b]":                 "line 2: mapping key \"contexts\" already defined",
		"contexts:\n- *prod":                           "put quotes around a glob",
		"members:\n\t- match: a":                       "indent with spaces",
		"members: {match: a}":                          "line 1: a list belongs here",
		"contexts: [a]\n---\ncontexts: [b]":            "a second document",
		"members: [{name: a}]":                         "entry 1 of members: it has no match",
		"members: [{match: a, name: Prod}]":            "lower-case",
		"members: [{match: a, labels: {env: 'a b'}}]":  `the label "env=a b"`,
		"scopes: {view: a}":                            "view is a built-in name",
		"# Z\xfcrich\ncontexts: [a]":                   "UTF-8",
		"#" + strings.Repeat("x", maxSettingsBytes+10): "larger than 1 MiB",
	} {
		if _, err := loadSettings(t, content); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "config.yaml: ") {
			t.Errorf("%.50q: got %v, want the file and %q", content, err, cause)
		}
	}
}
