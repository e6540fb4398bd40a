package compat

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

const chart = root + "/artifacts/chart"

func chartSchema(t *testing.T) facts {
	return facts{}.addSchema("values", decode(t, read(t, filepath.Join(chart, "values.schema.json")))[0])
}

// render returns the objects that the chart makes, and every value in them.
func render(t *testing.T, args ...string) facts {
	args = append([]string{"template", "fleetlens", chart, "--namespace=fleet", "--kube-version=1.34.0"}, args...)
	f := facts{}
	for _, o := range decode(t, output(t, exec.CommandContext(t.Context(), root+"/.tools/bin/helm", args...))) {
		name := fmt.Sprint(o["kind"], "/", at[string](o, "metadata", "name"))
		f.add(name, "rendered")
		f.addValues(name+" ", o)
	}
	return f
}

// effect returns what a values file adds to the default rendering, and the objects that it takes away.
func effect(defaults, rendered facts) facts {
	f := facts{}
	for subject, statements := range rendered {
		if added := statements.Difference(defaults[subject]); len(added) > 0 {
			f[subject] = added
		}
	}
	for subject, statements := range defaults {
		if statements.Has("rendered") && rendered[subject] == nil {
			f[subject] = sets.New("omitted")
		}
	}
	return f
}

func TestTheChartTakesTheSameValues(t *testing.T) {
	hold(t, "chart-schema.txt", chartSchema(t), notNarrowed)
}

func TestTheChartKeepsItsDefaults(t *testing.T) {
	hold(t, "chart-defaults.txt", facts{}.addValues("values", decode(t, read(t, filepath.Join(chart, "values.yaml")))[0]), nothingLost)
}

func TestStoredValuesKeepTheirEffect(t *testing.T) {
	output(t, exec.CommandContext(t.Context(), root+"/hack/tools.sh", "helm"))
	defaults, used := render(t), facts{}
	for _, name := range []string{"values-on", "values-off", "values-history"} {
		file := filepath.Join("testdata", "stored", name+".yaml")
		hold(t, "chart-"+name+".txt", effect(defaults, render(t, "--values="+file)), nothingLost)
		used.addValues("values", decode(t, read(t, file))[0])
	}
	if *update {
		keys := chartSchema(t)
		maps.DeleteFunc(keys, func(key string, _ sets.Set[string]) bool { return strings.HasPrefix(key, "values#") })
		useEveryField(t, "testdata/stored/values-*.yaml", keys, used)
	}
}
