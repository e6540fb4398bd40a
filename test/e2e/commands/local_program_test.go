package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestLocalRunsAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	for _, name := range []string{"kubectl-fleetlens", "kubectl_complete-fleetlens"} {
		harness.Must(t, os.Symlink(l.Binary, filepath.Join(l.Home, name)))
	}
	harness.Must(t, fixture.Lacks(l.Kubectl("fleetlens", "local", "--help").Stdout, "kubectl fleetlens local [flags]", "  kubectl fleetlens local -- kubectl"))
	harness.Must(t, fixture.Lacks(l.Kubectl("__complete", "fleetlens", "local", "--kubeconfig", l.Source, "--contexts", "m1,").Stdout, "m1,m2"))
	harness.Must(t, fixture.Lacks(l.Kubectl("fleetlens", "local", "--kubeconfig", l.Source, "--", "sh", "-c", "exit 5").String(), "exit code 5"))
	l.Run(0, []string{"completion", "bash"}, "__start_fleetlens")
	l.Run(0, []string{"version"}, runtime.GOOS+"/"+runtime.GOARCH)
}

func TestLocalRefusesBadArgumentsBriefly(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1"))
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
		p := l.Run(1, strings.Fields(args), cause)
		if p.Out.String() != "" || !strings.HasPrefix(p.Errors(), "error: ") || strings.Contains(p.Printed(), "Usage:") {
			t.Errorf("fleetlens %s: want only an error on stderr, got:\n%s", args, p.Printed())
		}
	}
	l.Start([]string{"KUBECONFIG=.kube/fleetlens"}, l.Binary, "local").WaitFor("which is the fleet's own: unset it")
}

func TestLocalRunsFromAnInstalledBinaryAndFromTheArchive(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1"))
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
		// A program that is linked with cgo cannot go into the image, which hack/image tests with a stand-in.
		{"make", "dist", "IMAGE=", "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH, "VERSION=v1.2.3", "DIST=" + l.Home, "DIST_CGO=" + cgo, "DIST_FLAGS=" + race},
		{"tar", "-C", l.Home, "-xzf", filepath.Join(l.Home, "fleetlens_1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = "../../..", append(os.Environ(), "GOBIN="+filepath.Join(l.Home, "go"))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	for _, binary := range []string{"go/fleetlens", "fleetlens"} {
		l.Binary = filepath.Join(l.Home, binary)
		l.Run(0, []string{"local", "--", "sh", "-c", "until kubectl get configmaps -n " + l.Namespace + "; do :; done"}, "in-m1")
	}
	l.Run(0, []string{"version"}, "fleetlens v1.2.3 ")
}
