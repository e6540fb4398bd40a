package chart

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const replicaReservation = "fleetlens.io/reserved-version"

var (
	// A Lease of this replica's outlasts the test, so only a handover can end it.
	replicaPatient = []string{"--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=1m", "--leader-elect-retry-period=200ms"}
	replicaHasty   = []string{"--leader-elect-lease-duration=3s", "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=200ms"}
)

// failover is one run of replicas through every fault, since each start of a process takes seconds.
type failover struct {
	*harness.Replicas
	t      *testing.T
	client fixture.Client
	leases coordinationclient.LeaseInterface
	load   *replicaLoad
}

func TestReplicasFailOver(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.RecoverAfter(t)
	fixture.CreatePods(t, namespace, "counter@m1", "slow@m3")
	m2 := fleet.Member("m2")
	node, err := m2.AddNode(ctx, namespace)
	harness.Must(t, err)
	defer func() { harness.Must(t, m2.Client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{})) }()
	_, err = m2.RunPod(ctx, harness.NewPod(namespace, "web", node.Name, nil))
	harness.Must(t, err)
	_, err = fleet.Member("m1").Client.CoreV1().Pods(namespace).Patch(ctx, "counter", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"total":"0"}}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	fixture.SelectKind(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "LimitRange", OnDemand: true})
	f := &failover{
		Replicas: fleet.UseReplicas(t), t: t, client: fixture.Client{Config: admin.Config("all"), Namespace: namespace},
		leases: fleet.Host.Client.CoordinationV1().Leases(harness.Namespace),
	}
	// To every process here, the one before the first had a clock that was an hour ahead.
	ahead := time.Now().Add(time.Hour).UnixMicro()
	_, err = f.leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: harness.LeaseName, Annotations: map[string]string{replicaReservation: strconv.FormatInt(ahead, 10)},
	}}, metav1.CreateOptions{})
	harness.Must(t, err)

	f.allowWebhook()
	// As the pods of a StatefulSet do, c takes over b's volume, and d takes over a's.
	record := newReplicaRecord(t, namespace)
	a, _ := f.startWithWebhook(record.onVolume(0, replicaPatient))
	harness.Eventually(t, a.Leads)
	b, webhook := f.startWithWebhook(record.onVolume(1, replicaHasty))
	f.Route(b)
	f.AwaitAPIService()
	f.checkHealthPort(b)
	f.checkWebhook(webhook)
	converged := fixture.RunInformer(t, namespace, "")
	f.load = startReplicaLoad(t, f.client, ahead)
	defer f.load.stop()

	record.change("seen-by-both")
	shell := f.openShell()
	f.load.through("a follower is stopped", false, func() { f.stopWithRequestsInFlight(b, a) })
	harness.Eventually(t, func(context.Context) error {
		if shell.Running() {
			return errors.New("an exec outlasts the follower that carried it")
		}
		return nil
	})
	f.checkAlertMetrics(a)
	record.change("missed-by-one")
	c := f.Start(record.onVolume(1, replicaHasty)...)
	f.handOver(a, c)
	record.check("after a handover", "missed-by-one")
	var d *harness.Replica
	f.load.through("the leader is frozen", true, func() {
		d = f.Start(record.onVolume(0, replicaHasty)...) // from here on, a busy machine can cost a leader its short Lease
		f.freeze(c, d)
	})
	record.check("after a rolling restart")
	record.change("before-the-kill")
	f.load.through("the leader is killed", true, func() {
		f.Route(c)
		d.Kill()
		harness.Eventually(t, c.Leads)
		f.AwaitAPIService()
	})
	record.check("after the leader was killed", "missed-by-one")
	f.load.through("the Lease is deleted", true, f.deleteLease)
	f.load.finish()
	harness.Eventually(t, converged)

	f.loseTheHost(c)
	f.takeOverFromBehind()

	last := f.version()
	harness.Must(t, c.Stop())
	f.Close()
	harness.Must(t, fleet.Server.Start(ctx))
	if alone := f.version(); alone <= last || alone >= f.reservation() {
		t.Errorf("after the replicas' %d, a process that serves alone is at %d, and has reserved %d", last, alone, f.reservation())
	}
}

func (f *failover) version() (version int64) {
	f.t.Helper()
	harness.Eventually(f.t, func(ctx context.Context) error {
		list := f.client.Send(ctx, http.MethodGet, "", "")
		version = gjson.Get(list.Body, "metadata.resourceVersion").Int()
		return list.Check(http.StatusOK)
	})
	return version
}

func (f *failover) reservation() (reserved int64) {
	f.t.Helper()
	harness.Eventually(f.t, func(ctx context.Context) error {
		lease, err := f.leases.Get(ctx, harness.LeaseName, metav1.GetOptions{})
		if err == nil {
			reserved, err = strconv.ParseInt(lease.Annotations[replicaReservation], 10, 64)
		}
		return err
	})
	return reserved
}

func (f *failover) checkHealthPort(follower *harness.Replica) {
	t, ctx := f.t, f.t.Context()
	if passed, err := follower.Metric(ctx, "fleetlens_replica_passed_connections"); err != nil || passed == 0 || follower.Leads(ctx) == nil {
		t.Errorf("the follower leads, or passes on %v connections: %v", passed, err)
	}
	if objects, err := follower.Metric(ctx, "fleetlens_member_objects", `member="m3"`); err != nil || objects == 0 {
		t.Errorf("the follower is ready with %v objects of m3: %v", objects, err)
	}
	if _, err := follower.Get(ctx, searchv1alpha1.ScopePath("all")+"/api/v1/pods"); err == nil || !strings.Contains(err.Error(), "this is the health port") {
		t.Errorf("a list at the health port got %v", err)
	}
	stranger := fixture.Client{Config: fleet.User(harness.UniqueName(t)).HostConfig()}
	stranger.Config.Host = follower.URL()
	stranger.Get(t, "/livez").Want(t, http.StatusOK)
	stranger.Get(t, "/metrics").Want(t, http.StatusForbidden)
}

// checkAlertMetrics looks for the metrics that the manual's alerts are written in.
func (f *failover) checkAlertMetrics(leader *harness.Replica) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	harness.Must(f.t, err)
	metrics, err := leader.Get(f.t.Context(), "/metrics")
	harness.Must(f.t, err)
	_, alerts, _ := strings.Cut(string(manual), "\n## Alerts\n")
	names := regexp.MustCompile(`fleetlens_\w+`).FindAllString(alerts, -1)
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(metrics, "# TYPE "+name+" ") })
	if len(names) == 0 || len(missing) > 0 {
		f.t.Errorf("the alerts use %v, and the leader lacks %v", names, missing)
	}
}

// openShell returns a kubectl exec that has carried a line each way, and is still running.
func (f *failover) openShell() *harness.Command {
	t, ctx := f.t, f.t.Context()
	shell, err := admin.Kubectl("all").In(f.client.Namespace).Start(ctx, "exec", "-i", "web@m2", "--", "sh")
	harness.Must(t, err)
	t.Cleanup(func() { shell.Stop() })
	_, err = fmt.Fprintln(shell.Stdin, "echo in-$MEMBER")
	harness.Must(t, err)
	_, err = shell.WaitFor(ctx, "in-m2")
	harness.Must(t, err)
	return shell
}

// stopWithRequestsInFlight stops the replica that has the aggregator's connection, while that has a watch and a
// write whose reply a member is slow to send.
func (f *failover) stopWithRequestsInFlight(r, next *harness.Replica) {
	t, ctx, m3, mark := f.t, f.t.Context(), fleet.Member("m3"), harness.UniqueName(f.t)
	watch := f.client.Watch(ctx, t, "fieldSelector=metadata.name=web")
	watch.Want(t, "ADDED web@m2")
	m3.Relay.Delay(time.Hour)
	written, stopped := make(chan fixture.Reply, 1), make(chan error, 1)
	go func() {
		written <- f.client.Send(ctx, http.MethodPatch, "slow@m3", fmt.Sprintf(`{"metadata":{"annotations":{"mark":%q}}}`, mark))
	}()
	harness.Eventually(t, func(ctx context.Context) error {
		pod, err := m3.Client.CoreV1().Pods(f.client.Namespace).Get(ctx, "slow", metav1.GetOptions{})
		if err == nil && pod.Annotations["mark"] != mark {
			err = errors.New("the write has not arrived")
		}
		return err
	})
	f.Route(next)
	go func() { stopped <- r.Stop() }()
	harness.Eventually(t, func(context.Context) error {
		conn, err := net.Dial("tcp", r.Address())
		if err != nil {
			return nil
		}
		return errors.Join(errors.New("it still accepts connections"), conn.Close())
	})
	harness.Must(t, m3.Relay.Heal())
	(<-written).Want(t, http.StatusOK)
	watch.Want(t, "END")
	harness.Must(t, <-stopped)
}

func (f *failover) handOver(leader, follower *harness.Replica) {
	t, ctx := f.t, f.t.Context()
	audit, onDemand := fleet.Member("m1").Audit(), "/api/v1/namespaces/"+f.client.Namespace+"/limitranges"
	count := func(verb, resource string) (n int) {
		events, err := audit.Events()
		harness.Must(t, err)
		for _, event := range events {
			if event.Verb == verb && event.ObjectRef != nil && event.ObjectRef.Resource == resource {
				n++
			}
		}
		return n
	}
	f.client.Get(t, onDemand).Want(t, http.StatusOK)
	harness.Eventually(t, func(ctx context.Context) error {
		if f.client.Send(ctx, http.MethodGet, onDemand, ""); count("watch", "limitranges") < 2 {
			return errors.New("the follower does not cache what the leader does on demand")
		}
		return nil
	})
	audit = fleet.Member("m1").Audit()
	page := f.client.Get(t, "?limit=1").Want(t, http.StatusOK)
	pod := f.client.Get(t, "web@m2").Want(t, http.StatusOK)
	leases, err := f.leases.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + harness.LeaseName, TimeoutSeconds: new(int64(120))})
	harness.Must(t, err)
	defer leases.Stop()

	f.load.through("the leader is stopped", false, func() { f.stopWithRequestsInFlight(leader, follower) })

	f.client.Get(t, onDemand).Want(t, http.StatusOK)
	if lists := count("list", "pods") + count("list", "limitranges"); lists > 0 {
		t.Errorf("the takeover made %d lists", lists)
	}
	f.client.Get(t, "?limit=1&continue="+page.Field("metadata.continue")).Want(t, http.StatusGone)
	f.client.Watch(ctx, t, "resourceVersion="+page.Field("metadata.resourceVersion")).Want(t, "ERROR 410")
	f.client.Ask(t, http.MethodPut, "web@m2", pod.Body).Want(t, http.StatusConflict)
	members, err := fleet.Host.Fleetlens.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
	harness.Must(t, err)
	for _, version := range []string{members.ResourceVersion, members.Items[0].ResourceVersion, f.client.Get(t, "web@m2").Field("metadata.resourceVersion")} {
		if version <= page.Field("metadata.resourceVersion") { // all have the same length
			t.Errorf("after %s, the new leader has issued %s", page.Field("metadata.resourceVersion"), version)
		}
	}
	for event := range leases.ResultChan() {
		if lease, ok := event.Object.(*coordinationv1.Lease); ok && gjson.Get(lease.Annotations["fleetlens.io/progress"], "/v1/pods/.m3").Int() > 0 {
			return
		}
	}
	t.Error("the leader did not say how far its cache had come")
}

// freeze has a request wait for the frozen leader, from a client that has seen its successor's versions.
func (f *failover) freeze(leader, follower *harness.Replica) {
	t, ctx := f.t, f.t.Context()
	direct := fixture.Client{Config: admin.Config("all"), Namespace: f.client.Namespace}
	direct.Config.Host = "https://" + leader.Address() + searchv1alpha1.ScopePath("all")
	direct.Get(t, "").Want(t, http.StatusOK)
	// The aggregator would take most of a minute to give up a connection straight to a frozen process.
	f.Route(follower)
	f.Cut()
	f.load.awaitWrites()

	leader.Freeze()
	harness.Eventually(t, follower.Leads)
	f.AwaitAPIService()
	f.load.awaitWrites()
	newest, sent, replies := f.version(), make(chan struct{}), make(chan fixture.Reply, 1)
	done := sync.OnceFunc(func() { close(sent) })
	go func() {
		defer done()
		replies <- direct.Send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: done}), http.MethodGet, "", "")
	}()
	<-sent
	leader.Thaw()
	if reply := <-replies; reply.Err == nil && gjson.Get(reply.Body, "metadata.resourceVersion").Int() < newest {
		t.Errorf("after %d, the woken leader answered %s", newest, reply)
	}
	harness.Eventually(t, func(ctx context.Context) error {
		reply := direct.Send(ctx, http.MethodGet, "", "")
		if reply.Code == http.StatusOK && gjson.Get(reply.Body, "metadata.resourceVersion").Int() < newest {
			t.Errorf("after %d, the woken leader answered %s", newest, reply)
		}
		return reply.Check(http.StatusOK)
	})
}

func (f *failover) deleteLease() {
	reserved := f.reservation()
	harness.Must(f.t, f.leases.Delete(f.t.Context(), harness.LeaseName, metav1.DeleteOptions{}))
	if again := f.reservation(); again < reserved {
		f.t.Errorf("the reservation went back from %d to %d", reserved, again)
	}
}

func (f *failover) loseTheHost(leader *harness.Replica) {
	t, ctx, scopes := f.t, f.t.Context(), fleet.Host.Fleetlens.FleetV1alpha1().Scopes()
	watch := f.client.Watch(ctx, t, "fieldSelector=metadata.name=new")
	leader.Host.Stop()
	harness.Eventually(t, func(ctx context.Context) error {
		if _, err := leader.Get(ctx, "/readyz/replica"); err == nil || !strings.Contains(err.Error(), "cannot reach the host") {
			return fmt.Errorf("its readiness is %w", err)
		}
		return nil
	})
	harness.Eventually(t, func(ctx context.Context) error {
		running, err := leader.Metric(ctx, "fleetlens_replica_leader_tasks")
		if err == nil && running != 0 {
			err = errors.New("it cannot renew, and still runs the leader's tasks")
		}
		return err
	})
	fixture.CreatePods(t, f.client.Namespace, "new@m1")
	watch.Want(t, "ADDED new@m1")

	harness.Must(t, leader.Host.Heal())
	name := harness.UniqueName(t)
	_, err := scopes.Create(ctx, &fleetv1alpha1.Scope{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	harness.Must(t, err)
	defer func() { harness.Must(t, scopes.Delete(ctx, name, metav1.DeleteOptions{})) }()
	harness.Eventually(t, func(ctx context.Context) error {
		scope, err := scopes.Get(ctx, name, metav1.GetOptions{})
		if err == nil && len(scope.Status.Conditions) == 0 {
			err = errors.New("no status has been written since the host came back")
		}
		return err
	})
	f.client.Ask(t, http.MethodPatch, "new@m1", fixture.TouchPatch).Want(t, http.StatusOK)
	watch.Want(t, "MODIFIED new@m1") // so the leadership was never broken
}

// takeOverFromBehind hands the Lease to a replica as a leader would that had seen one more change in a member.
func (f *failover) takeOverFromBehind() {
	t, ctx, m2, before := f.t, f.t.Context(), fleet.Member("m2"), f.version()
	m2.Relay.Delay(time.Hour)
	pod, err := m2.Client.CoreV1().Pods(f.client.Namespace).Create(ctx, harness.NewPod(f.client.Namespace, "unseen", "", nil), metav1.CreateOptions{})
	harness.Must(t, err)
	progress := fmt.Sprintf(`{"/v1/pods/":{"m2":%s}}`, pod.ResourceVersion)
	reserved := f.reservation()
	_, err = f.leases.Patch(ctx, harness.LeaseName, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{"fleetlens.io/progress":%q}},"spec":{"holderIdentity":""}}`, progress), metav1.PatchOptions{})
	harness.Must(t, err)
	harness.Eventually(t, func(ctx context.Context) error {
		list := f.client.Send(ctx, http.MethodGet, "", "")
		if gjson.Get(list.Body, "metadata.resourceVersion").Int() <= max(before, reserved) {
			return fmt.Errorf("there has been no takeover: %s", list)
		}
		list.Want(t, http.StatusOK, "cluster m2")
		return nil
	})
	harness.Must(t, m2.Relay.Heal())
	harness.Eventually(t, func(ctx context.Context) error {
		if list := f.client.Send(ctx, http.MethodGet, "", ""); !slices.Contains(list.Items(), "unseen@m2") || list.Warnings() != "" {
			return fmt.Errorf("it has not caught up: %s", list)
		}
		return nil
	})
}
