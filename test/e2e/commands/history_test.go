package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// historyUser runs fleetlens on a laptop, with one kubeconfig.
type historyUser struct {
	*fixture.Laptop
	kubeconfig string
}

// start takes words with spaces between them, in which NS stands for the laptop's namespace.
func (u historyUser) start(line string, more ...string) *fixture.Process {
	args := strings.Fields(fixture.InNamespace(line, u.Namespace))
	return u.Start([]string{"KUBECONFIG=" + u.kubeconfig}, u.Binary, append(args, more...)...)
}

func (u historyUser) want(t *testing.T, code int, line string, texts ...string) *fixture.Process {
	t.Helper()
	p := u.start(line)
	if got := p.ExitCode(); got != code {
		t.Fatalf("%s: exit code %d, want %d:\n%s", line, got, code, p.Printed())
	}
	harness.Must(t, fixture.Lacks(p.Printed(), texts...))
	return p
}

func newHistoryUser(t *testing.T) historyUser {
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	harness.Must(t, os.Symlink(l.Binary, filepath.Join(l.Home, "fleetlens")))
	return historyUser{l, l.Source}
}

func TestTheRecordShowsWhatChangedAndTheFleetAsItWas(t *testing.T) {
	t.Parallel()
	u, m1, m2 := newHistoryUser(t), fleet.Member("m1"), fleet.Member("m2")
	for _, m := range []*harness.Member{m1, m2} {
		m.Kubectl().In(u.Namespace).Must(t, "create", "deployment", "web", "--image=nginx:1.25", "--replicas=0")
	}
	_, err := m2.RunPod(t.Context(), harness.NewPod(u.Namespace, "crasher", "", nil), func(s *corev1.PodStatus) {
		s.ContainerStatuses[0].Ready, s.ContainerStatuses[0].RestartCount = false, 5
		s.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	})
	harness.Must(t, err)
	u.Serve(nil, "--history-dir", filepath.Join(u.Home, "history"))
	u.kubeconfig = u.Written()
	var before string
	harness.Eventually(t, func(context.Context) error {
		before = time.Now().Format(time.RFC3339Nano)
		if p := u.start("changes deploy,cm,pods -n NS --require-complete --since", before); p.ExitCode() != 0 {
			return fmt.Errorf("the record has not begun: %s", p.Printed())
		}
		return nil
	})
	follower := u.start("changes deploy,cm,pods -n NS -f -o json --since", before)
	follower.WaitFor("No changes")
	for _, m := range []*harness.Member{m1, m2} {
		m.Kubectl().In(u.Namespace).Must(t, "set", "image", "deploy/web", "nginx=nginx:1.26")
	}
	m1.Kubectl().In(u.Namespace).Must(t, "delete", "configmap", "in-m1")
	m2.Kubectl().In(u.Namespace).Must(t, "delete", "pod", "crasher", "--force")
	follower.WaitFor(`"name":"in-m1","type":"Deleted"`, `"name":"crasher","type":"Deleted"`, `"m1","apiVersion":"apps/v1"`, `"m2","apiVersion":"apps/v1"`)

	t.Run("one rollout is one line, and two changes", func(t *testing.T) {
		table := u.want(t, 0, "changes -n NS --since "+before, "configmap/in-m1", "Deleted").Out.String()
		if !regexp.MustCompile(`m1,m2 +\S+ +deployment/web +kubectl-set +image: nginx:1.25 → nginx:1.26 +[0-9a-f]{16} \+1\n`).MatchString(table) {
			t.Errorf("the table is\n%s", table)
		}
		var changes []searchv1alpha1.Change
		harness.Must(t, json.Unmarshal([]byte(u.want(t, 0, "changes deploy -n NS -o json --since "+before).Out.String()), &changes))
		if len(changes) != 2 || strings.Count(follower.Out.String(), `{"id":"`+changes[0].ID) != 1 {
			t.Errorf("the changes are %+v, and the follower has\n%s", changes, follower.Out.String())
		}
		diff := u.want(t, 0, "changes deploy/web@m2 -n NS -o diff --since "+before, "web@m2", "  - \"nginx:1.25\"\n  + \"nginx:1.26\"\n")
		if strings.Contains(diff.Printed(), "m1") {
			t.Errorf("the diff has another cluster:\n%s", diff.Printed())
		}
	})
	at := "at " + before + " -- "
	t.Run("kubectl reads the past, and cannot write", func(t *testing.T) {
		past := u.want(t, 0, at+"kubectl get deploy,cm -n NS -o wide", "as it was at", "nginx:1.25", "in-m1")
		if strings.Contains(past.Printed(), "nginx:1.26") {
			t.Errorf("the past has the present's image:\n%s", past.Printed())
		}
		u.want(t, 1, at+"kubectl --context m2 delete cm in-m2 -n NS", "read-only")
		m2.Kubectl().In(u.Namespace).Must(t, "get", "configmap", "in-m2")
	})
	t.Run("so does fleetlens", func(t *testing.T) {
		u.want(t, 0, at+"fleetlens problems -n NS", "pod/crasher", "CrashLoopBackOff")
		u.want(t, 0, at+"fleetlens tree deploy/web@m1 -n NS -o json", "nginx:1.25")
		u.want(t, 0, at+"fleetlens at now -- fleetlens images --workloads -n NS", "nginx:1.26")
	})
	t.Run("the kubeconfig is private and goes with the command", func(t *testing.T) {
		p := u.start(at+"sh -c", `ls -l "$KUBECONFIG"; exit 7`)
		if code, words := p.ExitCode(), strings.Fields(p.Out.String()); code != 7 || len(words) == 0 || !strings.HasPrefix(words[0], "-rw-------") {
			t.Errorf("exit code %d: %s", code, p.Printed())
		} else if _, err := os.Stat(filepath.Dir(words[len(words)-1])); !os.IsNotExist(err) {
			t.Errorf("its folder is left: %v", err)
		}
	})
	t.Run("nothing runs before the record", func(t *testing.T) {
		if p := u.want(t, 1, "at 2d ago -- echo ran", "reaches back only to"); p.Out.String() != "" {
			t.Errorf("the command ran: %s", p.Printed())
		}
	})
}

func TestWithoutARecordChangesAreReconstructedAndThePastIsRefused(t *testing.T) {
	t.Parallel()
	u := newHistoryUser(t)
	u.want(t, 3, "changes cm -n NS --require-complete", "configmap/in-m1", "Created (reconstructed)", "nothing is recorded")
	u.want(t, 1, "at 1m --context m1 -- true", "fleetlens local --history-dir DIR", "fleetlens changes")

	// A member dates these by the second, so most are older than the follower's last question.
	follower := u.start("changes cm -n NS -f -o name")
	follower.WaitFor("configmap/in-m2@m2")
	for _, name := range []string{"one", "two"} {
		fleet.Member("m1").Kubectl().In(u.Namespace).Must(t, "create", "configmap", name)
		follower.WaitFor("configmap/" + name + "@m1")
	}
	if printed := follower.Printed(); strings.Count(printed, "configmap/one@m1") != 1 || strings.Count(printed, "nothing is recorded") != 1 {
		t.Errorf("the follower repeats itself:\n%s", printed)
	}

	u.kubeconfig = fixture.HostKubeconfig(t, admin)
	u.want(t, 1, "at 1m -- true", "--history-dir")
}
