package rollout

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cli/report"
)

// PrintFindings says what the preview warns of, and where it has failed. If it is brief, it counts those beyond the first.
func (p *Plan) PrintFindings(out io.Writer, isBrief bool) {
	var refusals grouping
	for _, c := range p.clusters {
		if c.isAway() {
			refusals.add("it is away: "+strings.ReplaceAll(textOf(c.err), "cluster "+c.Name, "the cluster"), c.Name)
		} else if c.err != nil {
			refusals.add(textOf(c.err), c.Name)
		}
	}
	say := func(label string, lines []string, isBrief bool) {
		if isBrief && len(lines) > inBrief {
			lines = append(lines[:inBrief:inBrief], fmt.Sprintf("and %d more, which --dry-run shows", len(lines)-inBrief))
		}
		for _, line := range lines {
			fmt.Fprintln(out, report.Plain(label+": "+line))
		}
	}
	say("Warning", p.findings(func(s *step) []string { return slices.Concat(s.left, s.warnings) }, isBrief), isBrief)
	say("Warning", p.warnings, false)
	for _, g := range refusals {
		say("Error", []string{strings.Join(g.names, ", ") + ": " + g.text}, false)
	}
	say("Error", p.findings(func(s *step) []string { return []string{textOf(s.err)} }, isBrief), isBrief)
}

// findings has a line for each text of each object, with the clusters that share it. If it is brief, many objects share a line too.
func (p *Plan) findings(textsOf func(*step) []string, isBrief bool) (lines []string) {
	var objects grouping
	for _, steps := range p.byObject() {
		var clusters grouping
		for _, s := range steps {
			for _, text := range textsOf(s) {
				if text != "" {
					clusters.add(text, s.cluster.Name)
				}
			}
		}
		for _, g := range clusters {
			objects.add(strings.Join(g.names, ", ")+"\x00"+g.text, steps[0].String())
		}
	}
	for _, g := range objects {
		if isBrief && len(g.names) > objectsInALine {
			g.names = []string{report.Some(g.names, 1)}
		}
		clusters, text, _ := strings.Cut(g.text, "\x00")
		for _, object := range g.names {
			lines = append(lines, clusters+": "+object+": "+text)
		}
	}
	return lines
}
