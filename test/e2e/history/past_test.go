//go:build !race

package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

func TestKubectlSeesTheFleetAsItWas(t *testing.T) {
	ctx, namespace, began := t.Context(), fleet.NewNamespace(t), time.Now()
	for _, m := range fleet.Members {
		_, err := m.Client.CoreV1().Pods(namespace).Create(ctx, harness.NewPod(namespace, "web", "", map[string]string{"app": "web"}), metav1.CreateOptions{})
		harness.Must(t, err)
	}
	m2 := fleet.Member("m2").Client.CoreV1()
	pod, err := m2.Pods(namespace).Get(ctx, "web", metav1.GetOptions{})
	harness.Must(t, err)
	_, err = m2.Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "web.1"}, Type: "Warning", Reason: "BackOff", Message: "it keeps crashing", LastTimestamp: metav1.NewTime(began.Add(-30 * time.Minute)),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: "web", UID: pod.UID},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	created := []string{"Created web@m1", "Created web@m2", "Created web.1@m2"}
	awaitChanges(t, admin, changesIn(namespace, began, "po", "ev"), created...)
	moment := time.Now()
	harness.Must(t, m2.Pods(namespace).Delete(ctx, "web", metav1.DeleteOptions{}))
	harness.Must(t, m2.Events(namespace).Delete(ctx, "web.1", metav1.DeleteOptions{}))
	setValue(t, "m1", namespace, "later", "x")
	awaitChanges(t, admin, changesIn(namespace, began, "po", "ev"), append(created, "Updated web@m2", "Deleted web@m2", "Deleted web.1@m2")...)

	past := fleet.Kubectl(then(admin, "all", moment)).In(namespace)
	expect(t, past, "get pods -l app=web", 0, "m1", "m2", "!Warning")
	expect(t, past, "get pod web@m2 -o yaml", 0, string(pod.UID))
	expect(t, past, "describe pod web@m2", 0, "it keeps crashing")
	expect(t, past, "get events", 0, "30m")
	expect(t, past, "get pods --watch --request-timeout=4s", 0, "m2") // the list has to fit in that time too
	expect(t, past, "get cm later", 1, "not found")
	expect(t, past, "get services", 1, "were not recorded at that time: only what is cached for good is recorded")
	for _, command := range []string{"delete pod web@m1", "label pod web@m1 a=b", "logs web@m1", "create configmap new@m1"} {
		expect(t, past, command, 1, "it is read-only")
	}
	own := fleet.Kubectl(then(admin, "m2", moment)).In(namespace)
	expect(t, own, "get pod web", 0, "web", "!m1")
	expect(t, own, "delete configmap --all --dry-run=server", 0, "!later")
	expect(t, own, "create configmap new", 1, "it is read-only")
	expect(t, fleet.Kubectl(then(admin, "all", began.Add(-time.Hour))), "get --raw /api/v1/pods", 1)

	spec := fixture.PodQuery(namespace)
	spec.At = at(moment)
	status := ask(t, admin, spec)
	// The pod was seconds old then, whatever time the commands above have taken.
	wantAge := fmt.Sprintf(`"%ds"`, int(moment.Sub(pod.CreationTimestamp.Time).Seconds()))
	if !slices.Equal(fixture.RowNames(status), []string{"web@m1", "web@m2"}) || !status.Complete || string(status.Rows[1].Cells["Age"].Raw) != wantAge {
		t.Errorf("want the age %s, got %s", wantAge, querytest.JSON(status))
	}
	withServices := spec
	withServices.Kinds = []string{"pods", "services"}
	for _, m := range ask(t, admin, withServices).Members {
		if !strings.HasPrefix(m.Message, "its services were not recorded at that time") {
			t.Errorf("%s is not given its own reason alone: %q", m.Name, m.Message)
		}
	}
	for moment, want := range map[time.Time]string{began.Add(-time.Hour): "reaches back only to", began.Add(time.Hour): "in the future"} {
		spec.At = at(moment)
		if _, err := querytest.Ask(ctx, admin, spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("at %s: got %v, want %q", moment, err, want)
		}
	}
}

func TestThePastObeysTodaysRights(t *testing.T) {
	ctx, mine, other, began := t.Context(), fleet.NewNamespace(t), fleet.NewNamespace(t), time.Now()
	for _, namespace := range []string{mine, other} {
		setValue(t, "m1", namespace, "settings", "of-m1")
		setValue(t, "m2", namespace, "settings", "of-m2")
		awaitChanges(t, admin, changesIn(namespace, began, "cm"), "Created settings@m1", "Created settings@m2")
	}
	moment, u := time.Now(), querytest.NewUser(t, fleet)
	_, err := u.Allow(ctx, fleet.Member("m1"), mine, harness.Rule("list", "", "configmaps"))
	harness.Must(t, err)
	_, err = u.Allow(ctx, fleet.Member("m2"), mine, harness.Rule("get", "", "configmaps"))
	harness.Must(t, err)

	// The admin has had both members' objects of that moment read into memory.
	expect(t, fleet.Kubectl(then(admin, "view", moment)).In(mine), "get cm -o yaml", 0, "of-m1", "of-m2")
	past := fleet.Kubectl(then(u, "view", moment))
	expect(t, past.In(mine), "get cm -o yaml", 0, "of-m1", "!of-m2", "left out")
	expect(t, past.In(mine), "get cm settings@m2 -o yaml", 1, "Forbidden")
	expect(t, past.In(other), "get cm", 1, "Forbidden")
	expect(t, fleet.Kubectl(then(u, "all", moment)).In(mine), "get --raw /api/v1/configmaps", 1, "!of-m1")
	for _, kinds := range [][]string{{"cm"}, nil} {
		status := awaitChanges(t, u, changesIn(mine, began, kinds...), "Created settings@m1")
		if status.Complete || !strings.Contains(fixture.MemberStates(status), "m2=Forbidden") {
			t.Errorf("the members are %s, and the warnings %q", fixture.MemberStates(status), status.Warnings)
		}
	}
	for _, namespaces := range [][]string{{other}, nil} {
		spec := changesIn("", began, "cm")
		spec.Namespaces = namespaces
		if _, err := querytest.Ask(ctx, u, spec); !apierrors.IsForbidden(err) {
			t.Errorf("the changes in %q are answered with %v", namespaces, err)
		}
	}
}

func TestAChangeNamesWhoMadeIt(t *testing.T) {
	namespace, began := fleet.NewNamespace(t), time.Now()
	setValue(t, "m1", namespace, "settings", "1")
	setValue(t, "m1", namespace, "kept", "1")
	awaitChanges(t, admin, changesIn(namespace, began, "cm"), "Created settings@m1", "Created kept@m1")
	kubectl := admin.Kubectl("all").In(namespace)
	kubectl.Must(t, "patch", "cm", "settings@m1", "-p", `{"data":{"value":"2"}}`)
	kubectl.Must(t, "delete", "cm", "kept@m1", "--dry-run=server")
	harness.Must(t, fleet.Member("m1").Client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), "kept", metav1.DeleteOptions{}))
	admin.Kubectl("m1").In(namespace).Must(t, "create", "secret", "generic", "db", "--from-literal=password=hunter2")
	kubectl.Must(t, "patch", "secret", "db@m1", "-p", `{"stringData":{"password":"hunter3"}}`)
	kubectl.Must(t, "delete", "cm", "settings@m1")

	spec := changesIn(namespace, began)
	spec.Changes.All = false
	want := []string{
		"Created kept by deployer/ []", "Created db by kubectl-create/admin []", "Created settings by deployer/ []", "Deleted kept by / []", "Deleted settings by /admin []",
		`Updated db by kubectl-patch/admin [{"path":"data.password","before":"(hidden)","after":"(hidden)","hidden":true}]`,
		`Updated settings by kubectl-patch/admin [{"path":"data.value","before":"1","after":"2"}]`,
	}
	harness.Eventually(t, func(context.Context) error {
		var got []string
		for _, c := range ask(t, admin, spec).Changes {
			got = append(got, fmt.Sprintf("%s %s by %s/%s %s", c.Type, c.Name, c.Manager, c.User, querytest.JSON(c.Fields)))
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
	spec.LabelSelector = "name=kept"
	awaitChanges(t, admin, spec, "Created kept@m1", "Deleted kept@m1")
	expect(t, fleet.Kubectl(then(admin, "all", time.Now())).In(namespace), "get secret db -o yaml", 0, "password", "not recorded", "!aHVudGVy")
}

func TestProblemsNameTheLastChangeToAConfigMapThatIsUsed(t *testing.T) {
	ctx, namespace, m1 := t.Context(), fleet.NewNamespace(t), fleet.Member("m1")
	harness.Must(t, m1.Apply(ctx, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: web}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx, envFrom: [{configMapRef: {name: settings}}]}]}}}}`, namespace)))
	m1.Kubectl().In(namespace).Must(t, "patch", "deploy", "web", "--subresource=status", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"Progressing","status":"False","reason":"ProgressDeadlineExceeded"}]}}`)
	for _, value := range []string{"good", "bad"} {
		setValue(t, "m1", namespace, "settings", value)
		setValue(t, "m1", namespace, "unused", value)
	}
	u := querytest.NewUser(t, fleet)
	_, err := u.Allow(ctx, m1, namespace, harness.Rule("list", "apps", "deployments"))
	harness.Must(t, err)
	for user, want := range map[*harness.User]string{admin: "Updated settings@m1", u: "Created web@m1"} {
		harness.Eventually(t, func(context.Context) error {
			problems := ask(t, user, querytest.Spec{Namespaces: []string{namespace}, Problems: &searchv1alpha1.ProblemsSpec{}}).Problems
			if len(problems) != 1 || problems[0].LastChange == nil || summary([]searchv1alpha1.Change{*problems[0].LastChange})[0] != want {
				return fmt.Errorf("want %s, got %s", want, querytest.JSON(problems))
			}
			return nil
		})
	}
}

func TestAMemberThatLeavesTakesItsHistory(t *testing.T) {
	ctx, namespace, began := t.Context(), fleet.NewNamespace(t), time.Now()
	setValue(t, "m1", namespace, "first", "1")
	setValue(t, "m2", namespace, "second", "1")
	spec := changesIn(namespace, began, "cm")
	awaitChanges(t, admin, spec, "Created first@m1", "Created second@m2")
	moment := time.Now()
	harness.Must(t, fleet.Member("m2").Leave(ctx))
	awaitChanges(t, admin, spec, "Created first@m1")

	harness.Must(t, fleet.Member("m2").Join(ctx))
	harness.Eventually(t, isRecording)
	status := ask(t, admin, spec)
	if status.Complete || slices.ContainsFunc(status.Changes, func(c searchv1alpha1.Change) bool { return c.Cluster == "m2" && !c.Reconstructed }) {
		t.Errorf("the new m2 has %s", querytest.JSON(status))
	}
	expect(t, fleet.Kubectl(then(admin, "all", moment)).In(namespace), "get cm", 0, "first", "!second", "cluster m2 is left out")
}

func TestAHistogramCountsAllPagesOfWhatTheCallerMaySee(t *testing.T) {
	namespace, began, u := fleet.NewNamespace(t), time.Now(), querytest.NewUser(t, fleet)
	_, err := u.Allow(t.Context(), fleet.Member("m1"), namespace, harness.Rule("list", "", "configmaps"))
	harness.Must(t, err)
	for _, object := range [][2]string{{"m1", "a"}, {"m1", "b"}, {"m2", "a"}} {
		setValue(t, object[0], namespace, object[1], "1")
	}
	spec := changesIn(namespace, began, "cm")
	awaitChanges(t, admin, spec, "Created a@m1", "Created b@m1", "Created a@m2")

	spec.Limit, spec.Changes.CountBy = 1, &metav1.Duration{Duration: time.Second}
	for _, c := range []struct {
		user           *harness.User
		selector, want string
	}{{admin, "", "map[m1:2 m2:1]"}, {admin, "name=b", "map[m1:1]"}, {u, "", "map[m1:2]"}} {
		spec.LabelSelector = c.selector
		sums := map[string]int32{}
		for _, counts := range ask(t, c.user, spec).History.Histogram.Clusters {
			for _, n := range counts.Changes {
				sums[counts.Cluster] += n
			}
		}
		if got := fmt.Sprint(sums); got != c.want {
			t.Errorf("%s with the selector %q counts %s, want %s", c.user.Name, c.selector, got, c.want)
		}
	}
	for interval, since := range map[time.Duration]time.Time{0: began, time.Second: began.Add(-time.Hour)} {
		spec.Changes.CountBy.Duration, spec.Changes.Since = interval, at(since)
		if _, err := querytest.Ask(t.Context(), admin, spec); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "countBy") {
			t.Errorf("intervals of %s since %s are answered with %v", interval, since, err)
		}
	}
}
