package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoticesCoverWhatIsShippedAndNoMore(t *testing.T) {
	t.Chdir("../..")
	var out strings.Builder
	if err := write(&out, "./cmd/fleetlens", []string{"linux/amd64"}); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"\nGo 1.":                   true,
		"\nk8s.io/apiserver v":      true,
		": NOTICE\n":                true,
		": s2/LICENSE\n":            true, // a licence below a module's root
		"## react - ":               true,
		"Mozilla Public License":    true,
		"\ngithub.com/creack/pty v": false, // only tests link it
	} {
		if strings.Contains(out.String(), text) != want {
			t.Errorf("the notices have %q: %t, want %t", text, !want, want)
		}
	}
}

func TestModuleWithoutALicenceIsRefused(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "license.go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := source{root: root, folders: map[string]bool{root: true}}.notices("example.com/bare v1.0.0")
	if err == nil || !strings.Contains(err.Error(), "example.com/bare v1.0.0 has no licence file") {
		t.Errorf("got %v", err)
	}
}
