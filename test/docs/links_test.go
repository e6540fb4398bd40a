// Package docs checks that the README and the pages in docs lead where they say.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	repository = "../.."
	readme     = repository + "/README.md"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```.*?^```$")
	codeSpan  = regexp.MustCompile("`[^`]*`")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link      = regexp.MustCompile(`\]\(([^)]+)\)`)
	// GitHub drops these characters when it makes an anchor of a heading.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob(repository + "/docs/*.md")
	if err != nil || len(found) == 0 {
		t.Fatalf("found no page in docs: %v", err)
	}
	return found
}

// prose returns a page without its blocks of code, in which a shell's comment would look like a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

func anchors(t *testing.T, page string) (found []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}

// localLinks returns the targets of a page's links, apart from those that lead out of the repository.
func localLinks(t *testing.T, page string) (targets []string) {
	t.Helper()
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for _, page := range append(pages(t), readme) {
		for _, target := range localLinks(t, page) {
			name, anchor, hasAnchor := strings.Cut(target, "#")
			file := page
			if name != "" {
				file = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s: %v", filepath.Base(page), target, err)
			} else if hasAnchor && !slices.Contains(anchors(t, file), anchor) {
				t.Errorf("%s links to %s, but that page has no such heading", filepath.Base(page), target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	targets := localLinks(t, readme)
	for _, page := range pages(t) {
		if target := "docs/" + filepath.Base(page); !slices.Contains(targets, target) {
			t.Errorf("README.md does not link to %s: add it to a table under Documentation", target)
		}
	}
}
