package rollout

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
)

// grouping collects the clusters, or the objects, that have the same to say, in the order in which each text first came.
type grouping []group

type group struct {
	text  string
	names []string
}

func (g *grouping) add(text, name string) {
	at := slices.IndexFunc(*g, func(other group) bool { return other.text == text })
	if at < 0 {
		at, *g = len(*g), append(*g, group{text: text})
	}
	(*g)[at].names = append((*g)[at].names, name)
}

// byObject returns the plan's steps, with those of one object together.
func (p *Plan) byObject() (objects [][]*step) {
	places := map[Ref]int{}
	for _, c := range p.clusters {
		for _, s := range c.steps {
			if _, isKnown := places[s.Ref]; !isKnown {
				places[s.Ref], objects = len(objects), append(objects, nil)
			}
			objects[places[s.Ref]] = append(objects[places[s.Ref]], s)
		}
	}
	return objects
}

// inBrief is how many differences, warnings and errors a brief preview shows of each.
const inBrief = 20

// difference is what would change in one object, in the clusters where that is the same.
type difference struct {
	Ref
	action   Action
	clusters []string
	body     string
}

func (p *Plan) differences(color bool) (all []difference) {
	for _, steps := range p.byObject() {
		var diffs grouping
		for _, s := range steps {
			if changes(s) {
				var text strings.Builder
				s.draw(report.NewDiff(&text, color))
				diffs.add(string(s.action)+"\n"+text.String(), s.cluster.Name)
			}
		}
		for _, diff := range diffs {
			action, body, _ := strings.Cut(diff.text, "\n")
			all = append(all, difference{steps[0].Ref, Action(action), diff.names, body})
		}
	}
	return all
}

// PrintDiff shows what the preview has found would change. Clusters with the same difference are shown once. A brief
// one of many differences shows those that can do most harm, and counts the rest.
func (p *Plan) PrintDiff(out io.Writer, color, isBrief bool) {
	shown := p.differences(color)
	var rest []difference
	if isBrief && len(shown) > inBrief {
		byHarm := []Action{Delete, Update, Create}
		slices.SortStableFunc(shown, func(a, b difference) int { return slices.Index(byHarm, a.action) - slices.Index(byHarm, b.action) })
		shown, rest = shown[:inBrief], shown[inBrief:]
	}
	for _, d := range shown {
		report.NewDiff(out, color).Title(fmt.Sprintf("%s: %s in %s", d.Ref, strings.ToLower(string(d.action)), strings.Join(d.clusters, ", ")))
		fmt.Fprintln(out, d.body)
	}
	if len(rest) == 0 {
		return
	}
	report.NewDiff(out, color).Title(fmt.Sprintf("and %s, which --dry-run shows:", report.Count(len(rest), "more difference")))
	var alike grouping
	for _, d := range rest {
		alike.add(fmt.Sprintf("%s: %s in %s", strings.ToLower(d.kind()), strings.ToLower(string(d.action)), strings.Join(d.clusters, ", ")), d.Name)
	}
	for _, g := range alike {
		fmt.Fprintln(out, report.Plain(fmt.Sprintf("  %s: %s", g.text, report.Some(g.names, objectsInALine))))
	}
	fmt.Fprintln(out)
}

func (s *step) draw(diff report.Diff) {
	if s.needs != nil {
		diff.Note(fmt.Sprintf("the cluster can try this only once it has %s", s.needs.Ref))
	}
	switch s.action {
	case Create:
		diff.Added(asYAML(s.kind(), s.created()))
	case Delete:
		diff.Removed(asYAML(s.kind(), change.WithoutAllocated(s.seen.Object)))
	}
	for _, field := range change.Export(s.fields) {
		diff.Field(field)
	}
}

// created returns a new object as it is shown: without what each cluster would fill in its own way.
func (s *step) created() map[string]any {
	if s.needs != nil {
		return change.Intent(s.planned.Object)
	}
	return change.WithoutAllocated(s.planned.Object)
}

func asYAML(kind string, object map[string]any) string {
	shown := change.Shown(kind, change.JSON(object))
	text, err := yaml.JSONToYAML([]byte(shown))
	if err != nil { // YAML cannot hold some control characters
		return shown
	}
	return string(text)
}

// Summary counts what would change, in a sentence.
func (p *Plan) Summary() string {
	objects := 0
	for _, steps := range p.byObject() {
		if slices.ContainsFunc(steps, func(s *step) bool { return changes(s) && s.cluster.wave > 0 }) {
			objects++
		}
	}
	if objects == 0 {
		return fmt.Sprintf("Nothing to change in %s.", report.Some(p.Fit(), namesInALine))
	}
	text := fmt.Sprintf("%s would change in %s.", report.Count(objects, "object"), report.Count(len(p.Changing()), "cluster"))
	if same := p.names(func(c *cluster) bool { return c.wave > 0 && !c.has(changes) }); len(same) > 0 {
		text += fmt.Sprintf(" Nothing to change in %s.", report.Some(same, namesInALine))
	}
	return text
}

// PrintWaves lists the waves, if there is more than one.
func (p *Plan) PrintWaves(out io.Writer) {
	if waves := p.waves(); len(waves) > 1 {
		for i, wave := range waves {
			fmt.Fprintf(out, "  wave %d: %s\n", i+1, strings.Join(namesOf(wave), ", "))
		}
	}
}
