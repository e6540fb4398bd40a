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
	say := func(label string, lines []string, isBrief bool) {
		if isBrief && len(lines) > inBrief {
			lines = append(lines[:inBrief:inBrief], fmt.Sprintf("and %d more, which --dry-run shows", len(lines)-inBrief))
		}
		for _, line := range lines {
			fmt.Fprintln(out, report.Plain(label+": "+line))
		}
	}
	say("Warning", p.stepWarnings(isBrief), isBrief)
	say("Warning", p.warnings, false)
	say("Error", p.refusals(), false)
	say("Error", p.stepErrors(isBrief), isBrief)
}

func (p *Plan) stepWarnings(isBrief bool) []string {
	return p.findings(func(s *step) []string { return slices.Concat(s.left, s.warnings) }, isBrief)
}

func (p *Plan) stepErrors(isBrief bool) []string {
	return p.findings(func(s *step) []string { return []string{textOf(s.err)} }, isBrief)
}

// refusals has a line for each reason why clusters cannot take part at all.
func (p *Plan) refusals() (lines []string) {
	var reasons grouping
	for _, c := range p.clusters {
		if c.isAway() {
			reasons.add("it is away: "+strings.ReplaceAll(textOf(c.err), "cluster "+c.Name, "the cluster"), c.Name)
		} else if c.err != nil {
			reasons.add(textOf(c.err), c.Name)
		}
	}
	for _, g := range reasons {
		lines = append(lines, strings.Join(g.names, ", ")+": "+g.text)
	}
	return lines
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
