package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

func TestLocalRunsAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, localContexts("m1", "m2"))
	for _, name := range []string{"kubectl-fleetlens", "kubectl_complete-fleetlens"} {
		harness.Must(t, os.Symlink(l.binary, filepath.Join(l.home, name)))
	}
	harness.Must(t, localLacks(l.kubectl("fleetlens", "local", "--help").Stdout, "kubectl fleetlens local [flags]", "  kubectl fleetlens local -- kubectl"))
	harness.Must(t, localLacks(l.kubectl("__complete", "fleetlens", "local", "--kubeconfig", l.source, "--contexts", "m1,").Stdout, "m1,m2"))
	harness.Must(t, localLacks(l.kubectl("fleetlens", "local", "--kubeconfig", l.source, "--", "sh", "-c", "exit 5").String(), "exit code 5"))
	l.run(0, []string{"completion", "bash"}, "__start_fleetlens")
	l.run(0, []string{"version"}, runtime.GOOS+"/"+runtime.GOARCH)
}

func TestLocalRefusesBadArgumentsBriefly(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, localContexts("m1"))
	for args, cause := range map[string]string{
		"locale":                      "Did you mean this?",
		"local --nope":                "unknown flag: --nope\nSee 'fleetlens local --help'",
		"local k9s":                   "put -- before a command",
		"local --kubeconfig missing":  "missing: no such file",
		"local --contexts prod-*":     `matches none of the contexts: ["m1"]`,
		"local --scope prod":          "is not NAME=GLOB",
		"local --scope view=*":        "view is a built-in name",
		"local --scope prod=prod-*":   "matches none of the members: m1",
		"local --secure-port 1000000": "is not between 0 and 65535",
	} {
		p := l.run(1, strings.Fields(args), cause)
		if p.stdout.String() != "" || !strings.HasPrefix(p.errors(), "error: ") || strings.Contains(p.output(), "Usage:") {
			t.Errorf("fleetlens %s: want only an error on stderr, got:\n%s", args, p.output())
		}
	}
	l.start([]string{"KUBECONFIG=.kube/fleetlens"}, l.binary, "local").waitFor("which is the fleet's own: unset it")
}

func TestLocalRunsFromAnInstalledBinaryAndFromTheArchive(t *testing.T) {
	l := newLaptop(t, localContexts("m1"))
	// With this test's own settings, both builds only have to link.
	race, cgo := "-race=false", "0"
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race = "-race"
	}
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		cgo = "1"
	}
	for _, args := range [][]string{
		{"go", "install", race, "-ldflags=-s -w", "./cmd/fleetlens"},
		{"make", "dist", "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH, "VERSION=v1.2.3", "DIST=" + l.home, "DIST_CGO=" + cgo, "DIST_FLAGS=" + race},
		{"tar", "-C", l.home, "-xzf", filepath.Join(l.home, "fleetlens_1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = "../..", append(os.Environ(), "GOBIN="+filepath.Join(l.home, "go"))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	for _, binary := range []string{"go/fleetlens", "fleetlens"} {
		l.binary = filepath.Join(l.home, binary)
		l.run(0, []string{"local", "--", "sh", "-c", "until kubectl get configmaps -n " + l.namespace + "; do :; done"}, "in-m1")
	}
	l.run(0, []string{"version"}, "fleetlens v1.2.3 ")
}
