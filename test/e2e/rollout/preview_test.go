//go:build !race

package rollout

import (
	"bufio"
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"fleetlens.io/fleetlens/internal/cli/rollout"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func TestDiffShowsEachDifferenceOnceAndTellsByItsExitCode(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.plant("fleetlens", "m1 m2", configMap("level: info"))
	e.save(configMap(`level: "\e[2Jdebug"`))
	printed := e.run("diff -f app.yaml --all-clusters", 1, `configmap/app in namespace NS: update in m1, m2 data.level - "info" + "\u001b[2Jdebug"`, "create in m3")
	if strings.Contains(printed, "\x1b") {
		t.Errorf("a control character was printed: %q", printed)
	}
	e.wants("cm/app", "data.level", "info info -")

	e.save(configMap("level: info"))
	e.run("diff -f app.yaml --cluster-selector env=prod", 0, "Nothing to change in m1, m2")
	for line, text := range map[string]string{
		"-f app.yaml": "name the clusters", "-f app.yaml -c m9": `no cluster "m9"`, "-f app.yaml --cluster-selector env=none": "picks no cluster",
		"-f none.yaml -c m1": "does not exist", "--bogus": "unknown flag", "app.yaml -c m1": "takes no argument", "-f app.yaml -c m1 --all-clusters": "--all-clusters",
	} {
		e.run("diff "+line, 2, text)
	}
}

func TestASecretsValuesAreNeverShown(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	secret := func(data string) string { return `{apiVersion: v1, kind: Secret, metadata: {name: db}, ` + data + `}` }
	e.plant("fleetlens", "m1", secret("stringData: {password: hunter2-old}"))
	var printed string
	for data, text := range map[string]string{"stringData: {password: 271828182}": "must be a string", `data: {password: "hunter2 is no base64"}`: "base64"} {
		e.save(secret(data))
		printed += e.run("diff -f app.yaml -c m1,m2", 2, text)
	}
	e.save(secret("stringData: {password: hunter2-new}"))
	printed += e.run("diff -f app.yaml -c m1,m2", 1, "update in m1 data.password", "create in m2", "password: (hidden)")
	printed += e.run("apply -f app.yaml -c m1,m2 --yes -o json", 0, `"hidden": true`)
	for _, value := range []string{"hunter2", "aHVudGVy", "271828182"} {
		if strings.Contains(printed, value) {
			t.Errorf("%s is in %s", value, printed)
		}
	}
	e.wants("secret/db", "data.password", "aHVudGVyMi1uZXc= aHVudGVyMi1uZXc= -")
}

func TestStringDataCountsAsTheDataThatItBecomes(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	secret := func(data string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {` + data + `}}`
	}
	e.kubectl("m2", "create secret generic db --from-literal a=theirs")
	e.save(secret("a: one, b: two"))
	e.run("diff -f app.yaml -c m2", 2, `"kubectl-create" manages data.a`)
	e.run("apply -f app.yaml -c m1 --yes", 0, "m1 1 changed")
	e.run("apply -f app.yaml -c m1 --yes", 0, "Nothing to change")
	e.save(secret("a: three"), deployment("missing", ""))
	e.run("apply -f app.yaml -c m1 --timeout 1s --rollback --yes", 1, "removed or reset: data.b", "m1: put back secret/db", "m1 1 rolled back")
	e.wants("secret/db", "data", `{"a":"b25l","b":"dHdv"} {"a":"dGhlaXJz"} -`)
}

func TestAReadOnlyFleetSaysWhyItHasNoPreview(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, nil)
	e.save(configMap("a: b"), deployment("1", ""))
	p := e.Start(nil, e.Binary, append([]string{"local", "--read-only", "--", e.Binary}, e.words("diff -f app.yaml -c m1,m2")...)...)
	e.ends(p, 2, "Error: m1, m2: the fleet is read-only, and refuses even the dry run")
}

func TestOneFailedDryRunStopsEveryCluster(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.plant("helm", "m2", configMap("level: info"))
	e.save(configMap("level: debug"))
	e.run("apply -f app.yaml --all-clusters --yes", 1, `Error: m2: configmap/app in namespace NS: conflict: "helm" manages data.level`, "Helm manages it", "nothing was written")
	e.wants("cm/app", "data.level", "- info -")
	e.run("apply -f app.yaml -c m1", 1, "pass --yes")
	e.run("apply -f app.yaml -c m1 --dry-run", 0, "1 object would change in 1 cluster")
	e.wants("cm/app", "data.level", "- info -")

	p := e.start("apply -f app.yaml --all-clusters --yes --skip-unavailable -o json")
	e.ends(p, 1, "the preview has failed in m2")
	var accounts []rollout.ClusterAccount
	harness.Must(t, json.Unmarshal([]byte(p.Out.String()), &accounts))
	if len(accounts) != 3 || accounts[0].Objects[0].Outcome != rollout.Changed || accounts[1].Wave != 0 || accounts[1].Objects[0].Outcome != rollout.NotChanged {
		t.Errorf("the account is %+v", accounts)
	}
	e.wants("cm/app", "data.level", "debug info debug")
	e.run("apply -f app.yaml --all-clusters --yes --force-conflicts", 0, `it takes fields over: "helm" manages data.level`)
	e.wants("cm/app", "data.level", "debug debug debug")

	e.plant("helm", "m2", configMap("other: a"))
	e.save(configMap("new: a"))
	e.run("diff -f app.yaml -c m2", 1, `so that is removed or reset: data.level; what was taken over from "helm" does not get its old value back`)
}

func TestNamespacesAndDefinitionsGoFirst(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, nil)
	const namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: NS}}`
	e.Namespace += "-new"
	e.save(strings.Replace(deployment("1", ""), "spec: {", "spec: {replicas: -1, ", 1), namespace)
	e.run("apply -f app.yaml -c m1,m2 --yes", 1, "spec.replicas: Invalid value", "nothing was written")
	e.wants("namespace/NS", "kind", "- - -")

	pod := `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: own, containers: [{name: a, image: "a:1"}]}}`
	e.save(gizmo("a: 1"), `{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}`, pod, definition("a: {type: integer}"), namespace)
	e.run("apply -f app.yaml -c m1,m2 --yes", 0, "the cluster can try this only once it has namespace/NS")
	for fields, text := range map[string]string{"a: text": ".a: expected numeric", "a: 1, typo: 2": ".typo: field not declared"} {
		e.save(gizmo(fields), definition("a: {type: integer}, b: {type: integer}"))
		e.run("apply -f app.yaml -c m1 --yes", 1, text, "nothing was written")
	}
	e.save(gizmo("a: 1, b: 2"), definition("a: {type: integer}, b: {type: integer, maximum: 2}"))
	e.run("apply -f app.yaml -c m1,m2 --yes", 0, "update in m1, m2 the cluster can try this only once it has customresourcedefinition")
	if got := e.kubectl("m2", "get gizmos.NS.example.com/g -o jsonpath={.b}"); got != "2" {
		t.Errorf("the new field is %q", got)
	}
	e.save(gizmo("a: 1, b: 3"), definition("a: {type: integer, maximum: 3}, b: {type: integer, maximum: 2}"))
	e.run("diff -f app.yaml -c m1", 2, "less than or equal to 2")
	e.save(gizmo("a: 1, b: 3"), definition("a: {type: integer}, b: {type: integer, maximum: 3}"))
	e.run("diff -f app.yaml -c m1", 1, "the cluster can try this only once it has")
}

// answer runs a command on a terminal, calls meanwhile once it has asked, and types a reply.
func (e *engineer) answer(line, reply string, meanwhile func()) (printed string, code int) {
	ctx, cancel := context.WithTimeout(e.t.Context(), 2*harness.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", strings.Replace(strings.Join(e.words(line), " "), "fleetlens", e.Binary, 1))
	cmd.Dir, cmd.Env = e.Home, []string{"HOME=" + e.Home, "PATH=/usr/bin:/bin"}
	terminal, err := pty.Start(cmd)
	harness.Must(e.t, err)
	defer terminal.Close()
	for screen := bufio.NewReader(terminal); err == nil; {
		var part string
		part, err = screen.ReadString(']')
		if printed += part; strings.HasSuffix(part, "[y/N]") {
			meanwhile()
			_, err = terminal.WriteString(reply + "\n")
		}
	}
	_ = cmd.Wait()
	return printed, cmd.ProcessState.ExitCode()
}

func TestWhatARivalDoesAfterThePreviewIsNeverLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ planted, rival, reply, text, want string }{
		"no":                {"m1", "version", "n", "nothing was written", "old - -"},
		"yes":               {"m1", "version", "y", "m1: updated", "new - -"},
		"the same field":    {"m1", `patch cm/app -p {"data":{"a":"rival"}}`, "y", `"kubectl-patch" has changed data.a since the preview`, "rival - -"},
		"another field":     {"m1", "label cm/app x=y", "y", "has changed metadata.labels.x since the preview", "old - -"},
		"a deletion":        {"m1", "delete cm/app", "y", "someone has deleted it since the preview", "- - -"},
		"a creation":        {"", "create cm app --from-literal a=rival", "y", "someone has created it since the preview", "rival - -"},
		"a controller's":    {"m1", "label cm/app x=y --field-manager kube-controller-manager", "y", "m1: updated", "new - -"},
		"the wanted change": {"m1", `patch cm/app -p {"data":{"a":"new"}}`, "y", "is already as wanted", "new - -"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEngineer(t, admin.HostConfig())
			e.plant("fleetlens", c.planted, configMap("a: old"))
			e.save(configMap("a: new"))
			printed, code := e.answer("cat app.yaml | fleetlens apply -f - -c m1 --force-conflicts", c.reply, func() { e.kubectl("m1", c.rival) })
			if !strings.Contains(printed, c.text) || (code == 0) != strings.HasPrefix(c.want, "new") {
				t.Errorf("exit code %d, and want %q in %s", code, c.text, printed)
			}
			e.wants("cm/app", "data.a", c.want)
		})
	}
}

func TestWhatThePreviewFoundAsWantedIsReadAgain(t *testing.T) {
	t.Parallel()
	e := newEngineer(t, admin.HostConfig())
	e.plant("fleetlens", "m1", configMap("a: new"))
	e.save(configMap("a: new"))
	printed, code := e.answer("fleetlens apply -f app.yaml -c m1,m2", "y", func() { e.kubectl("m1", `patch cm/app -p {"data":{"a":"rival"}}`) })
	if code != 1 || !strings.Contains(printed, `"kubectl-patch" has changed data.a since the preview`) || strings.Contains(printed, "unchanged") {
		t.Errorf("exit code %d after %s", code, printed)
	}
}

func TestAWriteNeedsTheCallersOwnRightsAndAWritableScope(t *testing.T) {
	t.Parallel()
	user := fleet.User(harness.UniqueName(t))
	e := newEngineer(t, user.HostConfig())
	_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(user.Name), "", harness.Rule("*", searchv1alpha1.GroupName, "members,queries"),
		harness.Rule("*", searchv1alpha1.GroupName, "proxying/proxy", "view", "m1", "m2"))
	harness.Must(t, err)
	_, err = fleet.Member("m1").GrantRole(t.Context(), user.Prefixed(), e.Namespace, "edit")
	harness.Must(t, err)
	e.save(configMap("a: b"), deployment("1", ""))
	e.run("apply -f app.yaml --all-clusters --yes", 1, `Error: m2: configmap/app in namespace NS: configmaps "app" is forbidden`, "Error: m3:", "nothing was written")
	e.run("apply -f app.yaml -c m1 --yes --waves 1 --soak 0s", 0, "m1 1 changed healthy")

	e.save(configMap("a: c"))
	harness.Must(t, fleet.Host.Apply(t.Context(), e.expand(
		`{apiVersion: fleetlens.io/v1alpha1, kind: Scope, metadata: {name: NS-r}, spec: {readOnly: true}}`,
		`{apiVersion: fleetlens.io/v1alpha1, kind: Scope, metadata: {name: NS-w}, spec: {targetCluster: {clusterNames: [m3]}}}`)))
	fleet.Host.Kubectl().Must(t, "wait", "--for=condition=Ready", "scope/"+e.Namespace+"-r", "scope/"+e.Namespace+"-w")
	for _, scope := range []string{"view", e.Namespace + "-r"} {
		e.use(admin.Config(scope))
		e.run("apply -f app.yaml --all-clusters --yes", 1, "is read-only")
	}
	e.use(admin.Config(e.Namespace + "-w"))
	e.run("apply -f app.yaml -c m1 --yes", 1, "cluster m1 is not in the scope")
	e.run("apply -f app.yaml --all-clusters --yes", 0)
	e.wants("cm/app", "data.a", "b - c")
}
