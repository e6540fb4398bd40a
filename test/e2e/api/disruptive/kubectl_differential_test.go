package disruptive

import (
	"maps"
	"regexp"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// kubectlSide is one of the two ways in which the commands reach m1. Each has a site of its own there.
type kubectlSide struct {
	*fixture.Site
	kubectl *harness.Kubectl
	// suffix and pin replace "@M" and "PIN," in a command.
	suffix, pin string
	steadyLines sync.Map
}

func TestKubectlDoesTheSameThroughTheFleetAsOnAMember(t *testing.T) {
	m1 := fleet.Member("m1")
	direct := &kubectlSide{Site: fixture.NewSite(t), kubectl: fleet.Kubectl(m1.ConfigAs(admin.Prefixed().Name))}
	through := &kubectlSide{Site: fixture.NewSite(t), kubectl: admin.Kubectl("all"), suffix: "@m1", pin: fleetv1alpha1.ClusterKey + "=m1,"}
	through.CacheEveryKind(t)
	for _, side := range []*kubectlSide{direct, through} {
		_, err := m1.Client.AppsV1().Deployments(side.Namespace).Create(t.Context(), fixture.NewDeployment("solo", "solo:1"), metav1.CreateOptions{})
		harness.Must(t, err)
	}
	direct.Plant(t, "m1")
	through.Plant(t, "m1", "m2")
	through.KeepUnchanged(t, "m2", "m3")

	for _, command := range kubectlCommands {
		var want, got harness.Result
		var running sync.WaitGroup
		running.Go(func() { want = direct.run(t, command) })
		running.Go(func() { got = through.run(t, command) })
		running.Wait()
		if want.Code != command.code || got.Code != command.code {
			t.Errorf("want exit code %d from both:\n%s\n%s", command.code, want, got)
		} else if a, b := direct.output(t, command, want), through.output(t, command, got); a != b {
			t.Errorf("the output differs:\n%s\n%s\n%s", want, got, fixture.Diff(a, b))
		}
		if command.reads() {
			continue
		}
		// Every later command would report the same difference.
		if a, b := direct.steady(direct.Stored(t, "m1")), through.steady(through.Stored(t, "m1")); a != b {
			t.Fatalf("the stored objects differ after %s\n%s", got, fixture.Diff(a, b))
		}
	}
}

func (s *kubectlSide) run(t *testing.T, command kubectlCommand) harness.Result {
	kubectl := s.kubectl.In(s.Namespace).WithEnv("KUBE_EDITOR=sed -i.old "+command.edit, "KUBECTL_EXTERNAL_DIFF=diff -N -U0")
	fill := strings.NewReplacer("@M", s.suffix, "PIN,", s.pin, "SITE", s.Namespace).Replace
	args, stdin := fill(command.args), fill(command.stdin)
	if command.before != "" {
		before := kubectl.Run(t.Context(), strings.Fields(fill(command.before))...)
		if before.Code != 0 {
			return before
		}
		args, stdin = strings.ReplaceAll(args, "BEFORE", before.Stdout), strings.ReplaceAll(stdin, "BEFORE", before.Stdout)
	}
	return kubectl.WithStdin(stdin).Run(t.Context(), strings.Fields(args)...)
}

// kubectlVolatile matches what differs between any two runs: UIDs, versions, addresses, times and temporary files.
var kubectlVolatile = regexp.MustCompile(strings.Join([]string{
	`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	`"resourceVersion": "\d+"`,
	`\b(10\.96|198\.1[89])\.\d+\.\d+`,
	`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)`,
	`\w{3}, \d\d \w{3} \d{4} [\d:]+ [+-]\d{4}`,
	`\b(\d+m)?\d+s\b|\b\d+m\b`,
	`(?m:^(diff|---|\+\+\+|@@) .*$)`,
}, "|"))

func (s *kubectlSide) steady(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		// Nearly every line has been seen before, and the pattern is slow under the race detector.
		known, ok := s.steadyLines.Load(line)
		if !ok {
			known = kubectlVolatile.ReplaceAllString(strings.ReplaceAll(line, s.Namespace, "SITE"), "*")
			s.steadyLines.Store(line, known)
		}
		out.WriteString(known.(string))
	}
	return out.String()
}

// kubectlAdded matches all that the fleet may add to kubectl's output. A label or an annotation can take the place
// of "<none>".
var kubectlAdded = regexp.MustCompile(strings.Join([]string{
	`@m1`,
	`,?fleetlens\.io/cluster(=|: )m1`,
	`<none>`,
	`(?m:  +(CLUSTER|m1)$)`,
	`Warning: \S+ "\S+" is in cluster m1(, and not in m2, m3)?`,
}, "|"))

// output returns what kubectl printed, one word to a line, without what may differ.
func (s *kubectlSide) output(t *testing.T, command kubectlCommand, result harness.Result) string {
	stdout := result.Stdout
	if strings.HasSuffix(command.args, "-o yaml") || strings.HasSuffix(command.args, "-o json") {
		var object map[string]any
		harness.Must(t, yaml.Unmarshal([]byte(stdout), &object))
		dropClusterKeysOfKubectl(object)
		stdout = fixture.JSON(t, object)
	}
	text := kubectlAdded.ReplaceAllString(s.steady(stdout+"\nstderr:\n"+result.Stderr), "")
	return strings.Join(strings.Fields(text), "\n")
}

// dropClusterKeysOfKubectl removes the cluster annotation and label, and the maps that held nothing else.
func dropClusterKeysOfKubectl(object map[string]any) {
	maps.DeleteFunc(object, func(key string, value any) bool {
		if nested, ok := value.(map[string]any); ok && len(nested) > 0 {
			dropClusterKeysOfKubectl(nested)
			return len(nested) == 0
		}
		return key == fleetv1alpha1.ClusterKey
	})
}
