package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

// seedBatch keeps a transaction within etcd's limits of 128 operations and 1.5 MiB.
const seedBatch = 100

// seed fills the real members, and waits until their watch caches have every pod.
func (s *site) seed(ctx context.Context) error {
	log.Print("seeding ", s.shape)
	s.direct = make([]*client, s.members)
	group, ctx := errgroup.WithContext(ctx)
	for i, m := range s.fleet.Members {
		group.Go(func() (err error) {
			m.StopKubelet()
			prefixed := fleetv1alpha1.IdentityPrefix + readers
			if _, err := m.Grant(ctx, harness.GroupSubject(prefixed), "", harness.Rule("get,list,watch,patch", "", "pods")); err != nil {
				return err
			}
			// RBAC decides on this user's requests too, and the member's audit log leaves them out.
			if s.direct[i], err = newClient(m.ConfigAs(harness.HarnessUser, prefixed)); err != nil {
				return err
			}
			if err := errors.Join(m.CreateNamespace(ctx, changing.Namespace()), storePods(ctx, m, i, s.pods)); err != nil {
				return err
			}
			last := pathOf(workload.Pod{Member: i, Index: s.pods - 1}) + "?resourceVersion=0"
			return harness.Wait(ctx, caseTimeout, func(ctx context.Context) error {
				_, _, err := s.direct[i].fetch(ctx, last, acceptJSON, "")
				return err
			})
		})
	}
	return group.Wait()
}

// storePods writes to etcd what kube-apiserver would. Through the API, each pod would take a create and a status
// update, and get other managed fields and another UID.
func storePods(ctx context.Context, m *harness.Member, member, pods int) error {
	etcd, err := clientv3.New(clientv3.Config{Context: ctx, Endpoints: []string{m.EtcdURL()}})
	if err != nil {
		return err
	}
	defer etcd.Close()
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	var puts []clientv3.Op
	for index := range pods {
		var pod corev1.Pod
		if err := json.Unmarshal(workload.Pod{Member: member, Index: index}.AppendJSON(nil), &pod); err != nil {
			return err
		}
		pod.APIVersion, pod.Kind, pod.ResourceVersion = "v1", "Pod", ""
		stored, err := runtime.Encode(encoder, &pod)
		if err != nil {
			return err
		}
		puts = append(puts, clientv3.OpPut(fmt.Sprintf("/%s/pods/%s/%s", m.Name, pod.Namespace, pod.Name), string(stored)))
		if len(puts) == seedBatch || index == pods-1 {
			if _, err := etcd.Txn(ctx).Then(puts...).Commit(); err != nil {
				return err
			}
			puts = nil
		}
	}
	return nil
}

// changing is the pod of a real member that cases write to.
var changing = workload.Pod{}

// change patches the changing pod through a server, with the next number.
func (s *site) change(ctx context.Context, through *client) (time.Duration, error) {
	s.changes++
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, workload.ChangeAnnotation, s.changes)
	reply, took, err := through.fetch(ctx, pathOf(changing), acceptJSON, patch)
	if err == nil && changeOf(reply, "") != s.changes {
		err = fmt.Errorf("%s answered change %d with %s", through.url, s.changes, reply)
	}
	return took, err
}
