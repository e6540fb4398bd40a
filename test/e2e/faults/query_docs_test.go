package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

var (
	queryBlock = regexp.MustCompile("(?s)```(console|yaml)\n(.*?)```")
	queryAge   = regexp.MustCompile(`\b(\d+s|\d+m\d+s)\b`)
)

// queryLines returns output without what depends on the moment or on the width of a name.
func queryLines(text string) (lines []string) {
	for line := range strings.Lines(queryAge.ReplaceAllString(text, "AGE")) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

// queryExample runs "$ fleetlens …" and compares what it prints with the lines below. A last line "…" allows more.
func queryExample(t *testing.T, kubeconfig, example string) {
	command, output, _ := strings.Cut(strings.ReplaceAll(example, "\\\n", ""), "\n")
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+strings.TrimPrefix(command, "$ fleetlens ")).Output()
	harness.Must(t, err)
	want := queryLines(output)
	harness.Eventually(t, func(ctx context.Context) error {
		result := querytest.Command(ctx, kubeconfig, strings.Split(strings.TrimSpace(string(words)), "\n")...)
		got := queryLines(result.Stderr + result.Stdout)
		if want[len(want)-1] == "…" {
			got = append(slices.DeleteFunc(got, func(line string) bool { return !slices.Contains(want, line) }), "…")
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s\nprinted:\n%s%s\nwant:\n%s", command, result.Stderr, result.Stdout, output)
		}
		return nil
	})
}

func TestQueryExamplesInTheManualHold(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/queries.md")
	harness.Must(t, err)
	namespace := newQueryShop(t)
	queryOnDemand(t, namespace, "v1:Secret", "*:*")
	blocks := map[string][]string{}
	for _, block := range queryBlock.FindAllStringSubmatch(strings.ReplaceAll(string(manual), "shop", namespace), -1) {
		blocks[block[1]] = append(blocks[block[1]], block[2])
	}
	if len(blocks["console"]) < 15 || len(blocks["yaml"]) != 2 {
		t.Fatalf("found %d commands and %d YAML blocks", len(blocks["console"]), len(blocks["yaml"]))
	}
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2", "m3"))
	l.Serve(nil)
	for _, server := range [][2]string{{"host", fixture.HostKubeconfig(t, admin)}, {"local", l.Written()}} {
		t.Run(server[0], func(t *testing.T) {
			for _, example := range blocks["console"] {
				queryExample(t, server[1], example)
			}
		})
	}

	t.Run("kubectl", func(t *testing.T) {
		var got, want searchv1alpha1.Query
		out := fleet.Kubectl(admin.HostConfig()).WithStdin(blocks["yaml"][0]).Must(t, "create", "-f", "-", "-o", "yaml")
		harness.Must(t, yaml.UnmarshalStrict([]byte(out), &got))
		harness.Must(t, yaml.UnmarshalStrict([]byte(blocks["yaml"][1]), &want))
		got.Status.Kinds = nil // the manual leaves them out
		if got, want := querytest.JSON(got.Status), querytest.JSON(want.Status); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}
