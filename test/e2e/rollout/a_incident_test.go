//go:build !race

package rollout

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n\\$ (.*?)\n(.*?)```")
	changeID     = regexp.MustCompile(`\b[0-9a-f]{16}\b`)
	// varying matches what differs from run to run: IDs, clock times, ages and the generated parts of pods' names.
	varying = regexp.MustCompile(changeID.String() + `|\b\d\d:\d\d:\d\d\b|\b(\d+m)?\d+s\b|-[a-z0-9]{8,10}-[a-z0-9]{5}\b`)
)

func tidy(text string) (tidied string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			tidied += strings.Join(words, " ") + "\n"
		}
	}
	return tidied
}

// patternOf matches what a manual shows, with a group for each part that varies. A line "…" stands for any lines.
// A time from before midnight is printed with its date.
func patternOf(shown string) *regexp.Regexp {
	parts := varying.Split(tidy(shown), -1)
	for i := range parts {
		parts[i] = strings.ReplaceAll(regexp.QuoteMeta(parts[i]), "…\n", `(?:.*\n)*`)
	}
	return regexp.MustCompile(`\A` + strings.Join(parts, `(?:\d{4}-\d\d-\d\d )?(\S+)`) + `\z`)
}

// This file's name puts it first, while the fleet is as the demo starts it.
func TestTheIncidentInTheManualGoesAsWritten(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/incident.md")
	harness.Must(t, err)
	examples := consoleBlock.FindAllStringSubmatch(string(manual), -1)
	if len(examples) != 5 {
		t.Fatalf("found %d commands", len(examples))
	}
	e, ids := newEngineer(t, admin.Config("all")), map[string]string{}
	for _, example := range examples {
		command := changeID.ReplaceAllStringFunc(strings.Replace(example[1], "fleetlens", e.Binary, 1), func(shown string) string { return ids[shown] })
		check := func(context.Context) error {
			p := e.Start(nil, "sh", "-c", command+" 2>&1")
			code := p.ExitCode()
			match := patternOf(example[2]).FindStringSubmatch(tidy(p.Printed()))
			if code != 0 || match == nil {
				return fmt.Errorf("%s ended with %d, and printed:\n%s\nwant:\n%s", command, code, p.Printed(), example[2])
			}
			for i, shown := range varying.FindAllString(tidy(example[2]), -1) {
				ids[shown] = match[i+1]
			}
			return nil
		}
		if strings.Contains(command, " revert ") { // it does its work only once
			harness.Must(t, check(t.Context()))
		} else {
			harness.Eventually(t, check)
		}
	}
}
