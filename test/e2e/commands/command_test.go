package commands

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestCommandStatusShowsEachMember(t *testing.T) {
	t.Parallel()
	shell := fixture.Shell(t, admin)
	shell.Fleetlens("status --context scope").Succeeds("NAME READY SYNCED VERSION OBJECTS STALE", "m1 True", "m3 True", "v"+fleet.Member("m1").Version)
	shell.Fleetlens("status -o name").Succeeds("member.search.fleetlens.io/m2")
	shell.Fleetlens("status nowhere").Fails(`"nowhere" not found`)
	if out := shell.Fleetlens("__complete unjoin m2").Succeeds(); out != "m2\n:4\n" {
		t.Errorf("m2 is completed as %q", out)
	}
	shell.Fleetlens("__complete grant alice --cluster m").Succeeds("m1 m2 m3")
}

func TestCommandGrantAndRevokeDoBothHalves(t *testing.T) {
	t.Parallel()
	namespace, alice := fleet.NewNamespace(t), fleet.User(harness.UniqueName(t), harness.UniqueName(t))
	admins, hers := fixture.Shell(t, admin), fixture.Shell(t, alice)
	inM1 := alice.Name + " --role view --cluster m1 -n " + namespace
	inM2 := alice.Groups[0] + " --group --role edit --cluster m2 --member-context m2 -n " + namespace

	admins.Fleetlens("grant %s --dry-run=server -o yaml", inM1).Succeeds("kind: RoleBinding", "name: fleetlens:"+alice.Name, "proxying/proxy")
	hers.Fleetlens("grant %s", inM1).Fails("forbidden")
	admins.Fleetlens("revoke %s", inM1).Fails("has no such grant")

	admins.Fleetlens("grant %s", inM1).Succeeds("host: clusterrolebinding/", "member/m1: rolebinding/")
	admins.Fleetlens("grant %s", inM2).Succeeds("member/m2: rolebinding/")
	canI := func(question string) func() harness.Outcome {
		return func() harness.Outcome { return hers.Fleetlens("can-i %s -n %s", question, namespace) }
	}
	hers.Eventually(canI("list po"), true, "m1 yes", "m2 yes", "m3 no")
	hers.Eventually(canI("delete deploy/web"), true, "m1 no", "m2 yes")
	hers.Eventually(canI("delete deploy/web --scope view"), false, "m2 no", "read-only")
	hers.Eventually(canI("list pods -A"), false, "m1 no", "no member says yes")
	hers.Eventually(func() harness.Outcome { return hers.Fleetlens("doctor -n %s", namespace) }, true, "ok member/m1", "note member/m3")
	admins.Eventually(func() harness.Outcome { return admins.Fleetlens("doctor m3 --as %s -n %s", alice.Name, namespace) },
		false, "BROKEN member/m3", "fleetlens grant "+alice.Name+" --role view --cluster m3 --namespace "+namespace)

	admins.Fleetlens("revoke %s", inM1).Succeeds("member/m1: rolebinding/", "host: clusterrole/")
	hers.Eventually(canI("list pods"), true, "m1 no", "m2 yes")
	admins.Fleetlens("revoke %s", inM2).Succeeds()
	hers.Eventually(func() harness.Outcome { return hers.Fleetlens("doctor") }, false, "BROKEN scope", "fleetlens grant")
}

func TestCommandKubeconfigHasTheScopesThatOneMayUse(t *testing.T) {
	t.Parallel()
	bob := fleet.User(harness.UniqueName(t))
	_, err := bob.AllowScopes(t.Context(), "view", "m2")
	harness.Must(t, err)
	_, err = fleet.Host.Grant(t.Context(), harness.UserSubject(bob.Name), "", harness.Rule("list", "search.fleetlens.io", "members"))
	harness.Must(t, err)
	shell := fixture.Shell(t, bob)

	printed := shell.Fleetlens("kubeconfig --context scope").Succeeds()
	config, err := clientcmd.Load([]byte(printed))
	harness.Must(t, err)
	if names := slices.Sorted(maps.Keys(config.Contexts)); !slices.Equal(names, []string{"fleetlens", "m2", "view"}) || len(config.AuthInfos) != 1 {
		t.Errorf("there are the contexts %v, and %d users", names, len(config.AuthInfos))
	}
	file := filepath.Join(t.TempDir(), "fleet.yaml")
	harness.Must(t, os.WriteFile(file, []byte(printed), 0o600))
	shell.Kubectl("--kubeconfig %s auth whoami", file).Succeeds(bob.Name)

	shell.Fleetlens("kubeconfig --merge --prefix=").Fails(`already has a context or cluster "m2"`)
	shell.Fleetlens("kubeconfig --merge").Succeeds()
	shell.Fleetlens("kubeconfig --merge").Succeeds()
	shell.Kubectl("--context fleet-m2 auth whoami").Succeeds("fleetlens:" + bob.Name)
	merged, err := clientcmd.LoadFromFile(shell.Kubeconfig)
	harness.Must(t, err)
	if names := slices.Sorted(maps.Keys(merged.Contexts)); merged.CurrentContext != "host" || strings.Join(names, " ") != "fleet-m2 fleet-view host m2 scope" {
		t.Errorf("the kubeconfig has %v, and %s is current", names, merged.CurrentContext)
	}
}

func TestCommandRefusesBadFlags(t *testing.T) {
	t.Parallel()
	shell := fixture.Shell(t, admin)
	for line, cause := range map[string]string{
		"join Prod --member-context m2":                 "cannot be a member's name",
		"join prod --member-context scope":              "reaches the cluster directly",
		"join prod --member-context m2 --resources=":    "--resources is empty",
		"join prod --member-context m2 -o yaml":         "need --dry-run",
		"grant alice --role view --cluster m1":          "either --namespace or --all-namespaces",
		"grant fleetlens:a --role view --cluster m1 -A": "as the host knows it",
		"revoke alice --role view --cluster gone -A":    "neither a scope nor a member",
		"grant alice --role view --cluster nowhere -A":  `"nowhere" not found`,
	} {
		if out := shell.Fleetlens("%s", line); out.Check(false) != nil || out.Stdout != "" || !strings.Contains(out.Stderr, cause) {
			t.Errorf("%s does not fail with %q on stderr alone: %s%s", line, cause, out.Stdout, out.Stderr)
		}
	}
}
