package report

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

const sampleRules = `rules:
  - name: owner
    kinds: [deployments, statefulsets]
    where: >
      !has(object.metadata.labels.team)
    message: nobody in Zürich owns it
    severity: Critical
`

func TestRulesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	want, err := parseRules("f", []byte(sampleRules))
	if err != nil || len(want) != 1 || want[0].where != "!has(object.metadata.labels.team)" || want[0].severity != "critical" {
		t.Fatalf("got %+v, %v", want, err)
	}
	windows := "\ufeff" + strings.ReplaceAll(sampleRules, "\n", "\r\n")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	for _, content := range []string{windows, string(wide), strings.TrimSpace(sampleRules), sampleRules + "---\n"} {
		if got, err := parseRules("f", []byte(content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", content, got, err)
		}
	}
}

func TestABadRuleNamesItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"severity: Critical", "severty: info", `line 7: unknown key "severty"`},
		{"Critical", "high", "line 7: severity must be"},
		{">\n      !has(object.metadata.labels.team)", "!has(object.a) && true", "line 4"},
		{">\n      !has(object.metadata.labels.team)", "objet.a", "line 4: where: 1:1: undeclared reference"},
		{">\n      !has(object.metadata.labels.team)", "cluster", "line 4: where must be true or false"},
		{"    kinds: [deployments, statefulsets]\n", "", "line 2: the rule needs kinds"},
		{"    message: nobody in Zürich owns it\n", "", "line 2: the rule has no message"},
		{"Critical\n", "info\n---\n" + sampleRules, `line 10: another rule is called "owner"`},
		{sampleRules, "# nothing\n", "it has no rules"},
	} {
		if _, err := parseRules("f", []byte(strings.Replace(sampleRules, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %q", c[1], err, c[2])
		}
	}
}
