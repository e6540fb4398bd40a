package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func faultBadRequests(t *testing.T, user *harness.User) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m1")
	client, member := fixture.Client{Config: user.Config("all"), Namespace: namespace}, fixture.Client{Config: m1.Config, Namespace: namespace}
	client.AwaitPods(t, "web@m1")
	stored, heap := member.Get(t, "web").Body, fixture.LiveMiB(t)
	padded := func(size int) string { return `{"metadata":{"name":"web"},"pad":"` + strings.Repeat("x", size) + `"}` }
	nested := `{"spec":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}"

	for _, request := range []struct {
		method, path, body string
		code               int
		text               string
	}{
		{http.MethodPut, "web", padded(4 << 20), http.StatusRequestEntityTooLarge, "--max-body-bytes"},
		{http.MethodPut, "web", padded(64 << 20), http.StatusRequestEntityTooLarge, "--max-body-bytes"},
		{http.MethodPut, "web", nested, http.StatusBadRequest, "depth"},
		{http.MethodPut, "web", `{"metadata":`, http.StatusBadRequest, "not valid JSON"},
		{http.MethodGet, "?limit=1&continue=Zm9yZ2Vk", "", http.StatusBadRequest, "continue key is not valid"},
		{http.MethodGet, "?limit=-1", "", http.StatusOK, ""},
		{http.MethodGet, "?limit=many", "", http.StatusBadRequest, "many"},
		{http.MethodGet, "?labelSelector=a%20b", "", http.StatusBadRequest, ""},
	} {
		client.Ask(t, request.method, request.path, request.body).Want(t, request.code, request.text)
		member.Ask(t, request.method, request.path, request.body).Want(t, request.code)
	}
	// kube-apiserver answers the first of these with a 500 in some releases, and the others only after 3 s.
	for _, path := range []string{"?", "web?", "?watch=true&"} {
		client.Get(t, path+"resourceVersion=garbage").Want(t, http.StatusBadRequest, "invalid resource version")
	}
	for _, path := range []string{"?", "web?"} {
		client.Get(t, path+"resourceVersion=9000000000000000000").Want(t, http.StatusGatewayTimeout, "Too large resource version")
	}
	client.Ask(t, http.MethodPatch, "web", nested, "Content-Type", "application/apply-patch+yaml").Want(t, http.StatusBadRequest, "depth")
	for _, scope := range []string{"all", "m1"} { // with no Content-Length to go by
		fixture.Client{Config: user.Config(scope), Namespace: namespace}.Stream(ctx, http.MethodPut, "web", io.MultiReader(strings.NewReader(padded(64<<20)))).
			Want(t, http.StatusRequestEntityTooLarge)
	}

	if now := member.Get(t, "web").Body; now != stored {
		t.Errorf("the pod has changed to %s", now)
	}
	if grown := fixture.LiveMiB(t) - heap; grown > 8 {
		t.Errorf("the heap has grown by %.0f MiB", grown)
	}
}

func faultAbandonedStreams(t *testing.T, user *harness.User) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	node, err := m1.AddNode(ctx, harness.UniqueName(t))
	harness.Must(t, err)
	defer func() { harness.Must(t, m1.Client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{})) }()
	_, err = m1.RunPod(ctx, harness.NewPod(namespace, "web", node.Name, nil))
	harness.Must(t, err)
	m1.Kubelet.Log(namespace, "web", harness.Container).Append("hello")
	all, direct, own := fixture.Client{Config: user.Config("all"), Namespace: namespace}, fixture.Client{Config: user.DirectConfig("all"), Namespace: namespace}, fixture.Client{Config: user.Config("m1"), Namespace: namespace}
	upgrading := fixture.Client{Config: user.Config("m1"), Namespace: namespace}
	upgrading.Config.NextProtos = []string{"http/1.1"}
	direct.AwaitPods(t, "web@m1")
	goroutines, connections := fixture.Metric(t, "go_goroutines"), m1.Relay.Connections()

	var group errgroup.Group
	group.SetLimit(8)
	for range 2000 {
		group.Go(func() error { return direct.Send(ctx, http.MethodGet, "web@m1", "").Check(http.StatusOK) })
	}
	harness.Must(t, group.Wait())

	streaming, abandon := context.WithCancel(ctx)
	defer abandon()
	for range 50 {
		for _, stream := range []struct {
			client  fixture.Client
			path    string
			code    int
			headers []string
		}{
			{all, "?watch=true", http.StatusOK, nil},
			{all, "web@m1/log?follow=true", http.StatusOK, nil},
			{own, "?watch=true", http.StatusOK, nil},
			{upgrading, "?watch=true", http.StatusSwitchingProtocols, []string{
				"Connection", "Upgrade", "Upgrade", "websocket", "Origin", "https://localhost",
				"Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "MDEyMzQ1Njc4OWFiY2RlZg==",
			}},
		} {
			group.Go(func() error {
				resp, err := stream.client.Open(streaming, http.MethodGet, stream.path, nil, stream.headers...)
				if err != nil {
					return err
				}
				context.AfterFunc(streaming, func() { resp.Body.Close() })
				return fixture.Reply{Request: stream.path, Code: resp.StatusCode}.Check(stream.code)
			})
		}
	}
	harness.Must(t, group.Wait())
	if open := fixture.Metric(t, "go_goroutines") - goroutines; open < 200 {
		t.Errorf("200 streams show as %.0f goroutines", open)
	}
	abandon()
	harness.Eventually(t, func(context.Context) error {
		// The margin is for the aggregator's idle connections, and is less than the streams of any one kind.
		if more := fixture.Metric(t, "go_goroutines") - goroutines; more > 20 || m1.Relay.Connections() > connections {
			return fmt.Errorf("%.0f goroutines and %d connections remain", more, m1.Relay.Connections()-connections)
		}
		return nil
	})
}

func TestFiveHundredWatchesOpenAtOnce(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	var clients []fixture.Client
	for range 2 {
		client := fixture.Client{Config: fixture.PodUser(t, namespace, "m1").Config("all"), Namespace: namespace}
		client.Watch(ctx, t, "")
		clients = append(clients, client)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	watches := make([]*http.Response, 500)
	var group errgroup.Group
	for i := range watches {
		group.Go(func() (err error) {
			// Each selector is a question of its own for the members that refuse.
			watches[i], err = clients[i%len(clients)].Open(ctx, http.MethodGet, "?watch=true&labelSelector=!l"+strconv.Itoa(i%50), nil) //nolint:bodyclose // below
			return err
		})
	}
	harness.Must(t, group.Wait())
	fixture.CreatePods(t, namespace, "web@m1")
	const first = `{"type":"ADDED"`
	for i, watch := range watches {
		start, err := io.ReadAll(io.LimitReader(watch.Body, int64(len(first))))
		if watch.Body.Close(); string(start) != first {
			t.Fatalf("watch %d: %s, %q, %v", i, watch.Status, start, err)
		}
	}
}
